"""Files as people have them: folders and globs, PDF, docx, HTML and logs as text, and images."""

from chatwin.documents.limits import MAX_BYTES
from chatwin.documents.reader import read_bytes

__all__ = ["MAX_BYTES", "read_bytes"]
