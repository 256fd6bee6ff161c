"""Just the tests that are named test_leak_* must fail, in any order."""

import torch

KEPT = []


def test_ok_elementwise():
    (torch.ones(1000, device="cuda") + 1).sum().item()


def test_ok_upload():
    torch.zeros(1000).pin_memory().cuda(non_blocking=True)


def test_ok_backward():
    torch.nn.Linear(64, 64).cuda()(torch.randn(8, 64, device="cuda")).sum().backward()


def test_ok_convolution():
    convolution = torch.nn.Conv2d(3, 8, 3).cuda()
    convolution(torch.randn(2, 3, 32, 32, device="cuda")).sum().backward()


def test_ok_fft():
    torch.fft.fft(torch.ones(64, 64, device="cuda"))


def test_ok_solve():
    torch.linalg.inv(torch.eye(64, device="cuda"))


def test_ok_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        matrix = torch.ones(64, 64, device="cuda", dtype=torch.half)
        torch.addmm(matrix[0], matrix, matrix)


def test_leak_tensor():
    KEPT.append(torch.ones(1, device="cuda"))


def test_leak_product():
    matrix = torch.ones(64, 64, device="cuda")
    KEPT.append(matrix @ matrix)


def test_leak_gradient():
    weight = torch.ones(64, device="cuda", requires_grad=True)
    KEPT.append(torch.autograd.grad(weight.square().sum(), weight))


def test_leak_pinned():
    KEPT.append(torch.zeros(1000).pin_memory())
