import pytest

from idlegrid_worker.machine.gpus import VISIBLE_DEVICES, Gpus, detect_gpus, gpu_attributes, only_visible, read_devices
from tests.idlegrid_worker.nvidia import FIRST, SECOND, TWO_CARDS, stand_in

MIXED = read_devices(
    "GPU 0: NVIDIA A100 (UUID: GPU-a1)\n"
    "  MIG 3g.20gb     Device  0: (UUID: MIG-b1)\n"
    "  MIG 1g.5gb+me   Device  1: (UUID: MIG-b2)\n"
    "GPU 1: Tesla T4 (UUID: GPU-a2)\r\n",
    "GPU-a1, [Insufficient Permissions]\nGPU-a2, 15360\r\n",
    "GPU-a1, 8.0\nGPU-a2, 7.5\n",
    "",
)


def test_the_attributes_are_those_of_the_least_device(tmp_path):
    gpus = detect_gpus(stand_in(tmp_path))
    assert ([device.id for device in gpus.devices], gpus.guarded, gpus.failure) == ([FIRST, SECOND], True, None)
    figures = {"DeviceName": "NVIDIA A40", "Capability": 8.6, "GlobalMemoryMb": 45000, "DriverVersion": 12.4}
    expected = {prefix + name: figure for prefix in ("GPUs_", "CUDA") for name, figure in figures.items()}
    assert gpu_attributes(gpus.devices) == expected
    assert gpu_attributes([]) == {}


def test_a_card_s_slices_take_its_place_and_a_name_that_not_all_have_is_left_out():
    assert [(each.id, each.memory_mib) for each in MIXED] == [("MIG-b1", 20480), ("MIG-b2", 5120), ("GPU-a2", 15360)]
    attributes = gpu_attributes(MIXED)
    assert (attributes["GPUs_Capability"], attributes["GPUs_GlobalMemoryMb"]) == (7.5, 5120)
    assert "GPUs_DeviceName" not in attributes


@pytest.mark.parametrize(
    ("visible", "ids"),
    [
        ("", []),
        ("-1", []),
        ("1, 0,1", ["GPU-a2", "MIG-b1", "MIG-b2"]),
        ("1,7,0", ["GPU-a2"]),
        ("MIG-b2,GPU-a2", ["MIG-b2", "GPU-a2"]),
        ("GPU-a1", ["MIG-b1", "MIG-b2"]),
        ("GPU-a", []),
        ("MIG-b", []),
    ],
)
def test_the_worker_s_own_variable_is_read_as_cuda_reads_it(visible, ids):
    assert [device.id for device in only_visible(MIXED, visible)] == ids


def test_only_visible_devices_are_offered(tmp_path):
    gpus = detect_gpus(stand_in(tmp_path) | {VISIBLE_DEVICES: SECOND[:10]})
    assert [device.id for device in gpus.devices] == [SECOND]


def test_an_old_driver_s_devices_are_offered_without_what_it_cannot_say(tmp_path):
    script = f"""case "$*" in *compute_cap*) echo 'not a valid field to query'; exit 2;; esac{TWO_CARDS}"""
    attributes = gpu_attributes(detect_gpus(stand_in(tmp_path, script)).devices)
    assert attributes["GPUs_GlobalMemoryMb"] == 45000 and "GPUs_Capability" not in attributes


@pytest.mark.parametrize(
    ("script", "patience", "words"),
    [("echo no driver; exit 9", 30, "status 9: no driver"), ("exec sleep 30", 0.1, "did not answer")],
)
def test_a_failure_gives_no_devices_and_its_cause(tmp_path, script, patience, words):
    gpus = detect_gpus(stand_in(tmp_path, script), patience=patience)
    assert not gpus.devices and gpus.guarded and words in gpus.failure


def test_devices_that_are_not_offered_are_still_guarded(tmp_path):
    assert detect_gpus({"PATH": str(tmp_path)}) == Gpus(guarded=False)
    assert detect_gpus({"PATH": str(tmp_path), VISIBLE_DEVICES: "0"}) == Gpus(guarded=True)
    assert detect_gpus(stand_in(tmp_path), wanted=False) == Gpus(guarded=True)
