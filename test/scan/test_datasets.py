import json

import pytest

from tta.errors import InputError
from tta.scan.datasets import find_cases


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def studies(root, *folders):
    touch(root, *(f"{folder}/{kind}.nii.gz" for folder in folders for kind in ("CTres", "SUV", "SEG")))
    return find_cases(root)


def raw_dataset(root, channels):
    names = ["fdg_0011f3deaf_03-23-2003-NA", "fdg_0011f3deaf_05-01-2004", "other"]
    touch(root, *(f"imagesTr/{name}_000{channel}.mha" for name in names for channel in (0, 1)))
    touch(root, "labelsTr/other.mha", "imagesTr/._other_0000.mha")
    (root / "dataset.json").write_text(json.dumps({"channel_names": channels, "file_ending": ".mha"}))
    return find_cases(root)


def test_studies_in_one_folder_belong_to_one_patient(tmp_path):
    cases = studies(tmp_path, "site/a/first scan", "site/a/second", "site/b/first scan", ".trash/c")
    assert [case.name for case in cases] == ["site_a_first_scan", "site_a_second", "site_b_first_scan"]
    assert [case.patient for case in cases] == ["site/a", "site/a", "site/b"]


def test_a_disks_own_folders_hold_no_cases(tmp_path):
    cases = studies(tmp_path, "a", "$RECYCLE.BIN/S-1-5-21/deleted", "lost+found/#12", "#recycle/deleted")
    assert [case.name for case in cases] == ["a"]


def test_a_flat_list_of_cases_is_a_list_of_patients(tmp_path):
    assert len({case.patient for case in studies(tmp_path, "all/a", "all/b")}) == 2


def test_a_study_folder_is_a_dataset_of_one(tmp_path):
    touch(tmp_path, "one/CTres.nii.gz", "one/SUV.nii.gz")
    [case] = find_cases(tmp_path / "one")
    assert (case.name, case.label) == ("one", None)


def test_a_long_name_in_any_script_fits_a_file_name(tmp_path):
    (case,) = studies(tmp_path, "/".join(["検査" * 30] * 2))
    (tmp_path / f"{case.name}_01234567.nii.gz").touch()
    assert case.name.startswith("検査" * 30)


def test_names_that_would_collide_are_told_apart(tmp_path):
    assert len({case.name.lower() for case in studies(tmp_path, "a/b", "a_b", "a b", "A:B")}) == 4


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    studies(tmp_path, "store/a")
    (tmp_path / "split").mkdir()
    (tmp_path / "split/a").symlink_to(tmp_path / "store/a")
    (tmp_path / "split/loop").symlink_to(tmp_path / "split")
    assert [case.name for case in find_cases(tmp_path / "split")] == ["a"]


def test_nnunet_channels_are_found_by_name(tmp_path):
    first, second, other = raw_dataset(tmp_path, {"0": "SUV", "1": "CT"})
    assert (other.pet.name, other.ct.name, other.label.name) == (
        "other_0000.mha",
        "other_0001.mha",
        "other.mha",
    )
    assert first.patient == second.patient != other.patient
    assert first.label is None


def test_ambiguous_channels_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"dataset\.json.*do not say which"):
        raw_dataset(tmp_path, {"0": "CT", "1": "CT"})


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no cases"):
        find_cases(tmp_path)
