"""How a kubelet on vSphere comes by its provider id."""

import subprocess

import pytest

from nodesmith.providers.vsphere.install import builder

UNFILLED = f"value: {builder.NODE_SETUP.provider_id}\n"


def attempt(folder, serial):
    (folder / "serial").write_text(f"{serial}\n")
    script = "\n".join(["CONFIG=config", *builder.NODE_SETUP.before]).replace(builder.SERIAL_FILE, "serial")
    return subprocess.run(["sh", "-euc", script], cwd=folder, capture_output=True, text=True, check=False)


def test_a_kubelet_takes_its_provider_id_from_the_serial_number_at_any_attempt(tmp_path):
    (config := tmp_path / "config").write_text(UNFILLED)
    for _ in range(2):
        assert attempt(tmp_path, "VMware-42 1a 0b 7c 11 22 33 44-a5 66 77 88 99 aa bb cc").returncode == 0
        assert config.read_text() == "value: vsphere://421a0b7c-1122-3344-a566-778899aabbcc\n"


@pytest.mark.parametrize("serial", ["", "CZ2D1P0ABC", "VMw8kXq2LrT0", "VMware-42 1a 0b 7c"])
def test_another_kind_of_serial_number_never_becomes_a_provider_id(tmp_path, serial):
    (config := tmp_path / "config").write_text(UNFILLED)
    done = attempt(tmp_path, serial)
    assert done.returncode
    assert "the serial number is not the BIOS UUID" in done.stderr
    assert config.read_text() == UNFILLED
