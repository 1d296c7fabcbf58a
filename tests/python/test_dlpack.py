"""PyTorch's tensors reach the engine with the values that they show."""

import numpy as np
import pytest

import shardsim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")


def test_the_negative_and_conjugate_bits_are_resolved():
    conjugate = torch.tensor([1 + 2j]).conj()
    assert (conjugate.is_conj(), conjugate.imag.is_neg()) == (True, True)
    assert np.from_dlpack(shardsim.Tensor.from_dlpack(conjugate)).tolist() == [1 - 2j]
    assert np.from_dlpack(shardsim.Tensor.from_dlpack(conjugate.imag)).tolist() == [-2]
