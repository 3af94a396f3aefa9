"""scikit-learn's own tests of its text module, run against ours."""

import subprocess
import sys
from pathlib import Path

import sklearn

# These reach for scikit-learn's private names.
EXCUSED = [
    "test_tfidf_vectorizer_setters",
    "test_tfidfvectorizer_export_idf",
    "test_vectorizer_stop_words_inconsistent",
    "test_stop_word_validation_custom_preprocessor",
    "test_countvectorizer_sort_features_64bit_sparse_indices",
]


def test_scikit_learns_text_tests_pass(tmp_path):
    source = Path(sklearn.__file__).parent / "feature_extraction" / "tests" / "test_text.py"
    code = source.read_text(encoding="utf-8")
    swapped = code.replace(
        "from sklearn.feature_extraction.text import", "from countwise.text import"
    )
    assert swapped != code
    swapped += "".join(f"\ndel {name}" for name in EXCUSED)
    (tmp_path / "test_text.py").write_text(swapped, encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "sklearn.conftest"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
