import asyncio
from datetime import UTC, datetime

from idlegrid_model.messages import Rules
from idlegrid_scheduler import shell


class Bus:
    async def send_all(self, outgoing):
        pass


def test_a_scheduler_goes_on_with_old_prices_but_never_with_none(monkeypatch):
    rounds, scheduler = [], shell.Scheduler(Bus())
    monkeypatch.setattr(shell, "schedule", lambda pool, now: rounds.append(now) or [])
    monkeypatch.setattr(scheduler, "_is_active", lambda: True)

    async def take_over(at):
        await scheduler._activate(at)
        for now in (at + 1, at + 100):
            await scheduler._propose(now)

    asyncio.run(take_over(0))
    scheduler._pool.on_rules(Rules((1, 1)), 200, datetime.now(UTC))
    asyncio.run(take_over(1000))
    assert rounds == [1100]
