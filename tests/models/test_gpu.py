"""A card that PyTorch finds but cannot use. The card is a mock."""

import pytest
import torch

from ratexp.contracts import Training
from ratexp.errors import InputError
from ratexp.models.dbn import DBN
from tests.models.machines import clusters


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            "CUDA error: no kernel image is available for execution on the device\nFor debugging, ...",
            r"cannot use the Tesla P100: the card is sm_60, .* sm_75, sm_90\. Install .* trainer=cpu\.$",
        ),
        (
            "CUDA error: out of memory\nFor debugging, ...",
            r"cannot use the GPU \(CUDA error: out of memory\)\. Check .* trainer=cpu\.$",
        ),
    ],
    ids=["too old", "full"],
)
def test_an_unusable_card_is_refused_before_training(fault, message, monkeypatch, tmp_path):
    def launch(*shape, device):
        assert device == "cuda"
        raise RuntimeError(fault)

    monkeypatch.setattr(torch, "ones", launch)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla P100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    with pytest.raises(InputError, match=message):
        DBN([8]).fit(clusters(), Training(checkpoints=tmp_path, accelerator="gpu", engine="batched"))
    assert not list(tmp_path.iterdir())
