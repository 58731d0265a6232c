"""Check that a GPU agrees with the CPU, and time both models on it beside the plain PyG baselines.

    python -m benchmarks.gpu [--device cuda:N] [--shape alibaba jd] [--out FILE]

`make gpu` runs this and then the GPU tests. `--device cpu --shape tiny` tries the script without a GPU.
"""

import argparse
import gc
import sys
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks import jobs
from benchmarks.speed import epoch
from gnnfair.models.registry import model_class
from gnnfair.training.fitting import build_model
from gnnfair.training.hardware import running_on
from gnnfair.training.options import Hardware

TOLERANCE = 1e-3
WARM_UP, RHGN_EPOCHS = 3, 6  # the third epoch captures the last CUDA graph


def logits_and_gradient(name, graph, options, hardware):
    """Of the starting weights, which are drawn on the CPU, and without dropout."""
    kind = model_class(name)
    with running_on(hardware) as runtime:
        device = runtime.device
        model = build_model(kind, graph, 2, kind.Settings(**options), device).eval()
        logits = model(torch.arange(0, graph.n_users, 8, device=device))
        logits.log_softmax(1)[:, 0].mean().backward()
        gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
        return logits.detach().cpu(), gradient.cpu()


def disagreement(shape, name, device):
    """Return the largest difference from the CPU's kernels, as a share of the largest value."""
    options = {"n_hid": jobs.RHGN_WIDTH[shape]} if name == "rhgn" else jobs.CATGCN[shape] | jobs.CATGCN_SHARED
    sides = Hardware(device="cpu"), Hardware(device=device, fused=device != "cpu")
    results = [logits_and_gradient(name, jobs.graph_of(shape), options, side) for side in sides]
    return (
        torch.stack([(a - b).abs().max() / a.abs().max() for a, b in zip(*results, strict=True)]).max().item()
    )


def measured(job, *arguments):
    """Return an epoch's seconds, and that with the peak of the GPU's memory as text."""
    device = torch.device(arguments[-1])
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(device)
    result = job(*arguments)
    seconds = epoch(result, skipped=WARM_UP)
    peak = f", {torch.cuda.max_memory_allocated(device) / 1e9:.2f} GB" if device.type == "cuda" else ""
    plain = "".join(f"; {name} is plain: {why}" for name, why in result.get("fallbacks", {}).items())
    return seconds, f"{seconds:.3g} s{peak}{plain}"


def comparisons(shape, device):
    """Yield what is timed, gnnfair's measure, the baseline's, and the ratio to aim for."""
    ours = measured(jobs.catgcn, shape, jobs.graph_of(shape), device)
    for form, target in (("edge-list", "30x"), ("csr", "")):
        yield f"CatGCN, against {form}", ours, measured(jobs.catgcn_baseline, shape, form, device), target
    ours = measured(jobs.rhgn_epochs, shape, RHGN_EPOCHS, device)
    yield (
        "RHGN at 512 users a batch",
        ours,
        measured(jobs.rhgn_baseline, shape, RHGN_EPOCHS, "pyg", device),
        "8x",
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--shape", nargs="+", choices=list(jobs.RHGN_WIDTH), default=["alibaba", "jd"])
    parser.add_argument("--out", type=Path, default=Path("runs/gpu.md"))
    given = parser.parse_args(arguments)
    if given.device != "cpu" and not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no GPU. To try the script: --device cpu --shape tiny"
    given.out.parent.mkdir(parents=True, exist_ok=True)
    with given.out.open("w", buffering=1) as file:

        def say(line):
            print(line, flush=True)
            print(line, file=file)

        card = "The CPU, no GPU" if given.device == "cpu" else torch.cuda.get_device_name(given.device)
        say(f"{card}; torch {torch.__version__}, PyG {version('torch-geometric')}; synthetic graphs.\n")
        say("| Model | Shape | Difference from the CPU's kernels |\n|---|---|---|")
        agrees = True
        for shape in given.shape:
            for name in ("catgcn", "rhgn"):
                difference = disagreement(shape, name, given.device)
                agrees &= difference < TOLERANCE
                say(f"| {name} | {shape} | {difference:.1e} |")
        say("\n| Epoch | Shape | gnnfair | PyG | Ratio | Target |\n|---|---|---|---|---|---|")
        for shape in given.shape:
            for what, ours, plain, target in comparisons(shape, given.device):
                say(f"| {what} | {shape} | {ours[1]} | {plain[1]} | {plain[0] / ours[0]:.1f}x | {target} |")
    return 0 if agrees else f"{given.device} differs from the CPU by more than {TOLERANCE}."


if __name__ == "__main__":
    sys.exit(main())
