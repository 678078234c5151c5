import os

from shellkeep.requests.folder import Folder


def test_a_folder_that_another_process_makes_during_a_look_is_no_error(tmp_path, monkeypatch):
    folder, listdir = Folder(tmp_path, "approvals"), os.listdir

    def look_then_make(path):
        try:
            return listdir(path)
        finally:
            folder.path.mkdir()

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", look_then_make)
        assert folder.names() == []
