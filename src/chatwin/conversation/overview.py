"""What /context reports."""

from chatwin.chat import policy
from chatwin.chat.attachments import gist
from chatwin.conversation.session import Session
from chatwin.events import Context, Share


def context(session: Session) -> Context:
    chat, tokenizer = session.chat, session.prompter.tokenizer
    session.shed_draft()
    after_next = {
        "slide": lambda: policy.slide(
            chat, session.size, session.limits.slide_by, keep_latest=True
        ),
        "reset": lambda: policy.reset(chat),
        "exit": lambda: chat,
    }[chat.options.on_full]()
    staying = set(after_next.visible)

    shown = chat.window.exchanges
    words = [tokenizer.count("\n".join([e.user, *e.recalled, e.reply[e.cut :]])) for e in shown]
    # What the template adds is the same for every exchange, so it is shared out evenly.
    each, spare = divmod(session.used - session.role_tokens - sum(words), len(shown) or 1)
    shares = tuple(
        Share(
            number=index + 1,
            title=gist(exchange.user, 80),
            tokens=words[n] + each + (n < spare),
            pinned=exchange.pinned,
            goes_next=index not in staying,
        )
        for n, (index, exchange) in enumerate(zip(chat.visible, shown, strict=True))
    )
    return Context(
        text=tokenizer.decode(session.cache.tokens),
        ctx=session.ctx,
        role_tokens=session.role_tokens,
        shares=shares,
        left=len(chat.exchanges) - len(shown),
        slide=session.way_of_sliding,
        on_full=chat.options.on_full,
    )
