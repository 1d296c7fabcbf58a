"""Runs a user's distributed PyTorch script on simulated ranks, and checks it. See `shardsim.torch.verify`."""
