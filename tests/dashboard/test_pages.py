import vl_convert

from evolog.plots import document


def test_vega_is_bundled_once_for_a_user_and_works_with_no_place_to_keep_it(tmp_path, monkeypatch):
    def in_a_new_process(cache):
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        return document.vega.__wrapped__()

    bundles = iter(["first é", "second"])
    monkeypatch.setattr(vl_convert, "javascript_bundle", lambda: next(bundles))
    assert in_a_new_process(tmp_path) == in_a_new_process(tmp_path) == "first é"
    (tmp_path / "a file").touch()
    assert in_a_new_process(tmp_path / "a file") == "second"
