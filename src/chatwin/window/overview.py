"""What the window holds, exchange by exchange, and what leaves it next."""

from chatwin.chat.messages import Document
from chatwin.events import Context, Share
from chatwin.window.manager import WindowManager


def context(window: WindowManager) -> Context:
    chat, prompter = window.chat, window.prompter
    window.drop_pending()
    # A slide usually comes at the end of a turn, and then spares the latest exchange.
    next_step = window.policy.after_turn if window.policy.slides else window.policy.make_room
    staying = set(next_step(chat, 0).visible)

    shown = chat.window.exchanges
    words = [prompter.count(exchange) for exchange in shown]
    # What the template adds is the same for every exchange, so it is shared out evenly.
    each, spare = divmod(window.used - window.system_tokens - sum(words), len(shown) or 1)
    shares = tuple(
        Share(
            number=index + 1,
            title=exchange.question.gist(80),
            tokens=words[n] + each + (n < spare),
            pinned=index in chat.pins,
            goes_next=index not in staying,
        )
        for n, (index, exchange) in enumerate(zip(chat.visible, shown, strict=True))
    )
    return Context(
        text=prompter.tokenizer.decode(window.cache.tokens),
        ctx=window.ctx,
        role_tokens=window.system_tokens,
        shares=shares,
        left=len(chat.exchanges) - len(shown),
        slide=window.way_of_sliding,
        on_full=chat.options.on_full,
        documents={
            f.name: len(f.text) for e in chat.exchanges for f in e.files if isinstance(f, Document)
        },
    )
