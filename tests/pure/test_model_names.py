import pytest

from chatwin.models import names
from chatwin.models.names import Repository

PUBLISHED = [
    "m-BF16.gguf",
    "m-MXFP4_MOE.gguf",
    "m-Q4_K_M.gguf",
    "m-UD-Q4_K_M.gguf",
    "UD-Q4_K_XL/m-UD-Q4_K_XL-00001-of-00002.gguf",
    "UD-Q4_K_XL/m-UD-Q4_K_XL-00002-of-00002.gguf",
    "m-MTP-Q6_K.gguf",
    "m-Q5_K_M-imatrix.gguf",
]
HELPERS = [
    *(f"{kind}-m-Q8_0.gguf" for kind in ("eagle3", "mtp", "dflash", "dspark", "mmproj", "imatrix")),
    "m-imatrix.gguf",
    "m-F16.imatrix.gguf",
]


@pytest.mark.parametrize(
    ("tag", "chosen"),
    [
        ("", "m-Q4_K_M.gguf"),
        (":latest", "m-Q4_K_M.gguf"),
        (":ud-q4_k_m", "m-UD-Q4_K_M.gguf"),
        (":UD-Q4_K_XL", PUBLISHED[4]),
        (":Q4_K_XL", PUBLISHED[4]),
        (":MXFP4_MOE", "m-MXFP4_MOE.gguf"),
        (":MXFP4", "m-MXFP4_MOE.gguf"),
        (":m-BF16.gguf", "m-BF16.gguf"),
        (":Q6_K", "m-MTP-Q6_K.gguf"),
        (":Q5_K_M", "m-Q5_K_M-imatrix.gguf"),
        (":Q8_0", None),
        (":F16", None),
        (":Q4_K", None),
    ],
)
def test_a_tag_chooses_the_file_that_its_publisher_means(tag, chosen):
    assert names.choose([*HELPERS, *PUBLISHED], Repository.parse(f"org/m{tag}").quant) == chosen


def test_q4_0_is_chosen_only_if_there_is_nothing_better():
    assert names.choose(["m-Q4_0.gguf", "m-Q8_0.gguf"], None) == "m-Q8_0.gguf"


def test_drafts_projectors_and_imatrices_are_never_chosen():
    assert names.choose(HELPERS, None) is None


@pytest.mark.parametrize(
    ("rest", "file", "revision"),
    [
        ("tree/main", None, "main"),
        ("blob/main/a%20b.gguf", "a b.gguf", "main"),
        ("resolve/v2/Q8/m.gguf?download=true", "Q8/m.gguf", "v2"),
        ("blob/main/m-00002-of-00003.gguf", "m-00001-of-00003.gguf", "main"),
    ],
)
def test_a_pasted_url_is_understood(rest, file, revision):
    parsed = Repository.parse(f"https://huggingface.co/org/m/{rest}")
    assert parsed == Repository("org/m", None, file, revision)
