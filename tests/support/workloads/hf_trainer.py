"""hf_trainer.py STEPS: a Hugging Face Trainer on a tiny model with random weights."""

import sys

import gpu
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Load(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        gpu.work(state.global_step + 1)

    def on_optimizer_step(self, args, state, control, **_):
        gpu.note_end(state.global_step + 1)


torch.set_num_threads(1)
config = GPT2Config(
    vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
)
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(32, (256, 8))]
arguments = TrainingArguments(
    "trainer-output",
    max_steps=int(sys.argv[1]),
    logging_steps=2,
    save_strategy="no",
    report_to=[],
    use_cpu=True,
)
Trainer(GPT2LMHeadModel(config), arguments, train_dataset=data, callbacks=[Load()]).train()
