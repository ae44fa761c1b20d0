"""What the manual's examples with a framework take for granted: a trainer, a model and data."""

import functools

import torch


def for_layers(steps=3):
    import layered_model

    return layered_model.network(layered_model.Gpu()), [torch.ones(1)] * steps


def for_trainer():
    import tiny_models
    import transformers

    trainer = functools.partial(transformers.Trainer, train_dataset=tiny_models.data())
    arguments = transformers.TrainingArguments("out", max_steps=2, use_cpu=True)
    return trainer, tiny_models.model(), arguments


def for_lightning():
    import lightning
    import tiny_models

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = tiny_models.model()

        def train_dataloader(self):
            return torch.utils.data.DataLoader(tiny_models.data(), tiny_models.BATCH)

        def training_step(self, batch):
            return self.network(**batch).loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    return functools.partial(lightning.Trainer, max_steps=2, accelerator="cpu"), Module()
