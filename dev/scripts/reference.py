"""Writes docs/reference.md from the definitions of the options and commands."""

from chatwin.cli.parser import build_parser
from chatwin.frontends.commands import COMMANDS
from chatwin.options import SPECS
from dev.harness import ROOT

PAGE = ROOT / "docs" / "reference.md"


def page() -> str:
    lasting = {spec.key for spec in SPECS.values()} | {"system_file"}
    *flags, subcommands = build_parser()._actions
    rows = {
        flag: (" ".join([", ".join(flag.option_strings), flag.metavar or ""]), flag.help)
        for flag in flags
    }
    sections = [
        "# Reference\n\nGenerated from the code by `make docs`.",
        _table("Options of a call", [row for f, row in rows.items() if f.dest not in lasting]),
        _table("Lasting options", [row for f, row in rows.items() if f.dest in lasting]),
        "Each lasting option is also a key in `config.toml` and a name for `/set`.",
        _table(
            "Subcommands", [(f"chatwin {a.dest}", a.help) for a in subcommands._choices_actions]
        ),
        _table("Commands", [(command.usage, command.description) for command in COMMANDS]),
    ]
    return "\n\n".join(sections) + "\n"


def _table(title: str, rows: list[tuple[str, str]]) -> str:
    cells = (f"`{name.strip()}` \0 {meaning}".replace("|", "\\|") for name, meaning in rows)
    body = "\n".join(f"| {cell} |".replace("\0", "|") for cell in cells)
    return f"## {title}\n\n| Name | Meaning |\n|---|---|\n{body}"


if __name__ == "__main__":
    PAGE.write_text(page())
