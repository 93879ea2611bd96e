"""The real Lightning with its defaults, alone and on two gloo processes."""

import datetime
import json
import logging
import multiprocessing
import os
import sys

import lightning
import pytest
import torch

from tests.torch.test_epochs import COUNT, noisy, pairs_of, values_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Model(lightning.LightningModule):
    def __init__(self, **options):
        super().__init__()
        self.net, self.options, self.seen, self.validated = torch.nn.Linear(1, 1), options, [], []

    def train_dataloader(self):
        return noisy().loader(5, shuffle=True, **{"seed": 1} | self.options)

    def val_dataloader(self):
        return noisy().loader(7)

    def training_step(self, batch, _):
        self.seen += [[self.current_epoch, *pair] for pair in pairs_of([batch])]
        return self.net(batch["a"]).sum()

    def validation_step(self, batch, _):
        self.validated += batch["time"].tolist()

    def predict_step(self, batch, _):
        return batch["time"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.0)


def trainer(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", default_root_dir=folder, max_epochs=3, **quiet, **options)


def saver(folder, **when):
    return lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)


EVERY_SAMPLE = [[epoch, *pair] for epoch in range(3) for pair in enumerate(values_in(epoch))]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("reload", [0, 1])
def test_epochs_advance_and_resume(tmp_path, reload, workers):
    whole, options = Model(num_workers=workers), {"reload_dataloaders_every_n_epochs": reload}
    savers = [saver(tmp_path / "steps", every_n_train_steps=1), saver(tmp_path / "epochs")]
    trainer(tmp_path, callbacks=savers, **options).fit(whole)
    assert sorted(whole.seen) == EVERY_SAMPLE
    for kind, step in (("epochs", 10), ("epochs", 20), ("steps", 3), ("steps", 14), ("steps", 20)):
        resumed, checkpoint = Model(num_workers=workers), tmp_path / kind / f"step={step}.ckpt"
        trainer(tmp_path, enable_checkpointing=False, **options).fit(resumed, ckpt_path=checkpoint)
        assert resumed.seen == whole.seen[5 * step :], (kind, step)


def test_predictions_come_in_order(tmp_path):
    assert torch.cat(trainer(tmp_path).predict(Model(), noisy().loader(8))).tolist() == list(range(COUNT))


def run_rank(rank, folder):
    early = noisy().loader(5, shuffle=True, seed=rank)
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": str(rank), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    store = torch.distributed.FileStore(str(folder / "store"), 2)
    patience = datetime.timedelta(seconds=120)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=patience)
    options = {"devices": 2, "strategy": "ddp", "num_sanity_val_steps": 0}
    whole, resumed, given = (Model(seed=rank) for _ in range(3))
    trainer(folder, callbacks=[saver(folder, every_n_train_steps=7)], **options).fit(whole)
    trainer(folder, enable_checkpointing=False, **options).fit(resumed, ckpt_path=folder / "step=7.ckpt")
    trainer(folder, enable_checkpointing=False, **options).fit(given, early)
    seen = {"whole": whole.seen, "resumed": resumed.seen, "given": given.seen, "validated": whole.validated}
    (folder / f"{rank}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_with_other_seeds_see_each_sample_once_an_epoch(tmp_path):
    ranks = [multiprocessing.get_context("spawn").Process(target=run_rank, args=(rank, tmp_path)) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(240)
        process.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert sorted(first["whole"] + second["whole"]) == sorted(first["given"] + second["given"]) == EVERY_SAMPLE
    assert sorted(first["validated"] + second["validated"]) == sorted(3 * list(range(COUNT)))
    assert (first["resumed"], second["resumed"]) == (first["whole"][35:], second["whole"][35:])
