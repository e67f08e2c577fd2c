"""Writes docs/reference.md from the definitions of the options and commands."""

from chatwin.cli.parser import SETTINGS, build_parser
from chatwin.frontends.commands import COMMANDS
from dev.harness import ROOT

PAGE = ROOT / "docs" / "reference.md"


def page() -> str:
    *flags, subcommands = build_parser()._actions
    rows = {
        flag: (" ".join([", ".join(flag.option_strings), flag.metavar or ""]), flag.help)
        for flag in flags
    }
    sections = [
        "# Reference\n\nGenerated from the code by `make docs`.",
        _table("Starting a chat", [row for f, row in rows.items() if f.dest not in SETTINGS]),
        _table("Settings", [row for f, row in rows.items() if f.dest in SETTINGS]),
        "Each setting also works in `config.toml`, and with `/set` in a chat.",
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
