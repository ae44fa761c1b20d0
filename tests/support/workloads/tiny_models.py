"""A tiny GPT-2 with random weights, whose phases load the simulated GPU, under two trainers.

As a script, `tiny_models.py hf|lightning` trains with the callback, as one rank of a job.
"""

import gc
import importlib
import sys
import time
from collections import Counter

import torch
import transformers
from nvsim import Sim

BATCH, LENGTH = 4, 8
PHASES = {"forward": (400, 0.06), "backward": (650, 0.11), "optimizer": (200, 0.05)}  # W, s
true_j = Counter()
torch.set_num_threads(1)


def load(phase):
    sim, (power_w, duration_s) = Sim.attach(), PHASES[phase]
    start_ns = time.monotonic_ns()
    sim.set_power(power_w)
    time.sleep(duration_s)
    sim.set_idle()
    true_j[phase] += sim.true_energy_j(start_ns, time.monotonic_ns())


class Optimizer(torch.optim.SGD):
    def step(self, closure=None):
        loss = super().step(closure)
        load("optimizer")
        return loss


def model():
    def work(module, inputs, output):
        load("forward")
        if output.requires_grad:
            output.register_hook(lambda _: load("backward"))

    sizes = {"vocab_size": 32, "n_positions": LENGTH, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **sizes)
    network = transformers.GPT2LMHeadModel(config)
    gc.freeze()  # A full collection after all these imports would take longer than a step.
    network.lm_head.register_forward_hook(work)
    return network


def data(count=256):
    return [{"input_ids": ids, "labels": ids} for ids in torch.randint(32, (count, LENGTH))]


class SlowData(list):
    """A batch takes 120 ms to load."""

    def __getitem__(self, index):
        time.sleep(0.12 / BATCH)
        return super().__getitem__(index)


def hf_trainer(callback, steps, kind=list, **settings):
    arguments = transformers.TrainingArguments(
        "out",
        **{"logging_steps": 2, "save_strategy": "no", "report_to": ["tensorboard"], **settings},
        max_steps=steps,
        per_device_train_batch_size=BATCH,
        use_cpu=True,
        disable_tqdm=True,
    )
    network = model()
    optimizers = (Optimizer(network.parameters(), lr=0.1), None)
    datasets = {"train_dataset": kind(data()), "eval_dataset": data(BATCH)}
    return transformers.Trainer(
        network, arguments, callbacks=[callback], optimizers=optimizers, **datasets
    )


def lightning_fit(
    callback,
    steps,
    package="lightning.pytorch",
    fail_at=None,
    resume=None,
    validate=False,
    **settings,
):
    lightning = importlib.import_module(package)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = model()

        def training_step(self, batch, index):
            if index == fail_at:
                raise ZeroDivisionError
            loss = self.network(**batch).loss
            self.log("loss", loss)
            return loss

        def validation_step(self, batch, index):
            self.network(**batch)

        def configure_optimizers(self):
            return Optimizer(self.parameters(), lr=0.1)

    trainer = lightning.Trainer(
        max_steps=steps,
        callbacks=[callback],
        logger=lightning.loggers.TensorBoardLogger("out"),
        log_every_n_steps=2,
        accelerator="cpu",
        enable_progress_bar=False,
        **{"enable_checkpointing": False, **settings},
    )
    loaders = [torch.utils.data.DataLoader(data(count), BATCH) for count in (256, BATCH)]
    trainer.fit(Module(), *loaders[: 1 + validate], ckpt_path=resume)
    return trainer


if __name__ == "__main__":
    callback_type = importlib.import_module(f"joules.{sys.argv[1]}").EnergyCallback
    if sys.argv[1] == "hf":
        settings = {"include_num_input_tokens_seen": "all", "ddp_backend": "gloo"}
        hf_trainer(callback_type("job/%p.jsonl"), 2, **settings).train()
    else:
        lightning_fit(callback_type("job/%p.jsonl"), 2, devices=2, strategy="ddp")
