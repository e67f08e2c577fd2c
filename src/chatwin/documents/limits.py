"""Limits that real files do not meet, so that the rest are refused early and in bounded memory."""

MAX_BYTES = 256 * 1024**2  # of a PDF or a docx, and so the most that is taken from a pipe
MAX_TEXT_BYTES = 64 * 1024**2  # of one file, and of all the files of a message
MAX_FILES = 10_000
MAX_ENTRIES = 200_000  # names looked at in search of those files
PARSER_SECONDS = 60  # for each file
PARSER_MEMORY = 2 * 1024**3
MAX_IMAGES = 32  # named at once
MAX_IMAGE_BYTES = 64 * 1024**2
MAX_PIXELS = 64 * 10**6
LONGEST_SIDE = 2048  # pixels; a larger image is scaled down before it is kept
