from storian.utils.hashing import compute_digest, compute_source_digest

SOURCE = "class A:\n    def f(self):\n        return 1\n"


def test_digest_ignores_the_order_of_dictionary_keys_but_not_of_lists():
    assert compute_digest({"a": 1, "b": 2}) == compute_digest({"b": 2, "a": 1})
    assert compute_digest([1, 2]) != compute_digest([2, 1])


def test_source_digest_ignores_comments_docstrings_and_formatting():
    annotated = '"""Module."""\n# comment\nclass A:\n  """Class."""\n\n  def f(self):\n    "Method."\n    return (1)\n'
    assert compute_source_digest(annotated) == compute_source_digest(SOURCE)
    assert compute_source_digest(SOURCE.replace("1", "1.0")) != compute_source_digest(SOURCE)
