import csv
import json
import logging
import math
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import weakref

import pytest
import SimpleITK as sitk
import torch
from dicom_files import identities_in, write_study
from stand_ins import SHAPE, write_dataset
from tiny_models import tiny_scan, write_v2

from tta.cli import app
from tta.cohort import batch as batch_module
from tta.cohort.batch import Batch
from tta.cohort.room import voxels_in
from tta.engine.segmenter import Segmenter
from tta.errors import InputError
from tta.scan.datasets import Case, find_cases


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_v2(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def segmenter(model):
    return Segmenter(model, "none", device="cpu")


@pytest.fixture
def dataset(tmp_path):
    return write_dataset(tmp_path / "data")


def arguments(dataset, output, model, *more):
    return [
        "batch",
        str(dataset),
        "-o",
        str(output),
        "--model",
        str(model),
        "--coeffs=none",
        "--device=cpu",
        *more,
    ]


def table(output):
    with (output / "cohort.csv").open() as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def contents(output):
    return {path.relative_to(output): path.is_file() and path.read_bytes() for path in output.rglob("*")}


def test_masks_are_those_of_segment_and_evaluate_reads_them(dataset, model, segmenter, tmp_path, capsys):
    app(arguments(dataset, tmp_path / "out", model), standalone_mode=False)
    for case in find_cases(dataset):
        expected = sitk.GetArrayFromImage(segmenter.segment(case.ct, case.pet).mask)
        assert (
            sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"out/{case.name}.nii.gz")) == expected
        ).all()
        assert float(table(tmp_path / "out")[case.name]["tmtv_ml"]) == pytest.approx(expected.sum() * 0.036)
    app(["evaluate", str(tmp_path / "out"), str(dataset), "--json"], standalone_mode=False)
    assert [case["case"] for case in json.loads(capsys.readouterr().out)["cases"]] == list("abcde")


def test_a_rerun_skips_only_intact_results_of_the_same_inputs_and_settings(
    dataset, model, segmenter, tmp_path
):
    def skipped(engine=segmenter):
        job = Batch(engine, tmp_path / "out")
        assert all(row["status"] == "ok" for row in job.run(find_cases(dataset)))
        return job.skipped

    assert [skipped(), skipped()] == [0, 5]
    shutil.copy(dataset / "e/SUV.nii.gz", dataset / "a")
    (tmp_path / "out/b.nii.gz").write_bytes(b"cut short")
    (tmp_path / "out/c.nii.gz").unlink()
    (tmp_path / "out/.batch/d.json").write_text('{"format": 2}')
    assert skipped() == 1
    assert skipped(Segmenter(model, "none", device="cpu", exact=True)) == 0


def test_a_bad_case_is_reported_loses_its_old_mask_and_stops_no_other(dataset, model, tmp_path):
    command = arguments(dataset, tmp_path / "out", model)
    app(command, standalone_mode=False)
    (dataset / "b/SUV.nii.gz").write_bytes((dataset / "b/SUV.nii.gz").read_bytes()[:900])
    (dataset / "d/CTres.nii.gz").unlink()
    with pytest.raises(InputError, match="2 of 5 cases failed"):
        app(command, standalone_mode=False)
    rows = table(tmp_path / "out")
    assert "SUV.nii.gz is truncated" in rows["b"]["error"]
    assert "CTres.nii.gz: no such file" in rows["d"]["error"]
    assert (rows["b"]["status"], rows["b"]["tmtv_ml"]) == ("failed", "")
    assert sorted(path.name[0] for path in (tmp_path / "out").glob("*.nii.gz")) == list("ace")


def test_a_crash_in_the_engine_fails_that_case_alone(dataset, segmenter, tmp_path, monkeypatch):
    predict, faults = segmenter.predict, [MemoryError("device")]

    def faulty(scan, **options):
        if faults:
            raise faults.pop()
        return predict(scan, **options)

    monkeypatch.setattr(segmenter, "predict", faulty)
    rows = Batch(segmenter, tmp_path / "out").run(find_cases(dataset))
    assert [row["status"] for row in rows] == ["failed", "ok", "ok", "ok", "ok"]


@pytest.mark.parametrize(("device", "reads"), [("cpu", [2, 1, 1, 1, 0]), ("cuda", [4, 1, 0, 0, 0])])
def test_a_fixed_number_of_cases_is_read_ahead(
    dataset, model, segmenter, tmp_path, monkeypatch, device, reads
):
    stand_in = Segmenter(model, "none", device="cpu")
    stand_in.device = torch.device(device)
    load, predict, read, lead = batch_module.load_scan, segmenter.predict, threading.Semaphore(0), []

    def loading(*paths, **options):
        read.release()
        return load(*paths, **options)

    def predicting(scan, **options):
        due = reads[len(lead)]
        lead.append(all(read.acquire(timeout=10) for _ in range(due)) and not read.acquire(timeout=0.05))
        return predict(scan, **options)

    monkeypatch.setattr(batch_module, "load_scan", loading)
    stand_in.predict = predicting
    Batch(stand_in, tmp_path / "out").run(find_cases(dataset))
    assert lead == [True] * 5


@pytest.mark.parametrize(("room", "report", "most"), [(0.5, False, 1), (2, False, 2), (3, True, 1)])
def test_no_more_scans_are_held_than_there_is_room_for(
    dataset, segmenter, tmp_path, monkeypatch, room, report, most
):
    load, scans, held = batch_module.load_scan, [], []

    def loading(*paths, **options):
        scans.append(weakref.ref(scan := load(*paths, **options)))
        held.append(sum(earlier() is not None for earlier in scans))
        return scan

    monkeypatch.setattr(batch_module, "load_scan", loading)
    monkeypatch.setattr(batch_module, "MOST_VOXELS", room * math.prod(SHAPE))
    rows = Batch(segmenter, tmp_path / "out", report=report).run(find_cases(dataset)[:3])
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert max(held) == most


def test_a_case_is_sized_from_its_headers(tmp_path):
    def size(name):
        return voxels_in(Case("a", "a", tmp_path / name, tmp_path / name, None))

    for name in "a.nii.gz", "a.mha":
        sitk.WriteImage(sitk.Image(3, 4, 5, sitk.sitkUInt8), tmp_path / name)
    write_study(tmp_path / "study", *tiny_scan(shape=SHAPE))
    assert list(map(size, ["a.nii.gz", "a.mha", "study", "gone.mha"])) == [60, 60, 14 * 512**2, math.inf]


def test_a_dicom_cohort_names_its_patients_in_one_private_file(model, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    cohort, output = tmp_path / "cohort", tmp_path / "out"
    write_study(cohort / "Quixote_48151623", *tiny_scan(shape=SHAPE))
    # This folder holds a name that the headers do not.
    shutil.rmtree(write_study(cohort / "Panza 48151623", *tiny_scan(shape=SHAPE), study="2") / "CT")
    with pytest.raises(InputError, match="1 of 2"):
        app(arguments(cohort, output, model, "--report"), standalone_mode=False)

    folders = dict(line.split("\t") for line in (output / "identities.txt").read_text().splitlines())
    rows = {folders[name].removeprefix(f"{cohort}/"): row for name, row in table(output).items()}
    assert rows["Quixote_48151623"]["dose_mbq"] == "350.0"
    assert "no CT series" in rows["Panza 48151623"]["error"]
    assert (output / "identities.txt").stat().st_mode & 0o077 == 0
    assert (output / "reports" / rows["Quixote_48151623"]["case"] / "segmentation.dcm").exists()
    shared = {
        k: v for k, v in contents(output).items() if k.name not in ("identities.txt", "segmentation.dcm")
    }
    assert not identities_in(f"{shared} {caplog.text}")
    assert "Panza" not in f"{shared} {caplog.text}"


def test_labels_are_never_overwritten(segmenter, tmp_path):
    for name in "imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "CT", "1": "PET"}}')
    with pytest.raises(InputError, match="belongs to the dataset"):
        Batch(segmenter, tmp_path / "labelsTr").run(find_cases(tmp_path))
    assert (tmp_path / "labelsTr/a.nii.gz").exists()


def test_two_runs_do_not_share_a_folder(dataset, segmenter, tmp_path):
    with (
        Batch(segmenter, tmp_path / "out").ledger.opened([]),
        pytest.raises(InputError, match="Another batch"),
    ):
        Batch(segmenter, tmp_path / "out").run(find_cases(dataset))


def test_two_ranks_do_each_case_once_and_write_one_table(dataset, model, segmenter, tmp_path):
    (dataset / "b/SUV.nii.gz").unlink()
    Batch(segmenter, tmp_path / "one").run(find_cases(dataset))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    run = subprocess.run(
        [sys.executable, *torchrun.split(), "-m", "tta.cli", *arguments(dataset, tmp_path / "two", model)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode != 0
    assert "1 of 5 cases failed" in run.stderr
    assert sorted(line[0] for line in run.stderr.splitlines() if "TMTV" in line) == list("acde")
    assert contents(tmp_path / "two") == contents(tmp_path / "one")


def test_warnings_stay_in_the_results_after_a_rerun_and_name_no_path(dataset, segmenter, tmp_path):
    short, *others = cases = find_cases(dataset)
    ct = sitk.ReadImage(short.ct)
    sitk.WriteImage(ct[:, :, : ct.GetDepth() // 2], short.ct)
    for _ in range(2):
        Batch(segmenter, tmp_path / "out", report=True).run(cases)
    rows = table(tmp_path / "out")
    warning = rows[short.name]["warnings"]
    assert re.fullmatch(r"The CT leaves \d+% of the PET's body uncovered; filled with air\.", warning)
    assert {rows[case.name]["warnings"] for case in others} == {""}
    assert json.loads((tmp_path / f"out/reports/{short.name}/report.json").read_text())["warnings"] == [
        warning
    ]
