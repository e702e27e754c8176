import pytest

from tests.idlegrid_worker.bridge.world import World

JOBS = 60


def storm(world, steps):
    world.rough, chance = 0.1, world.chance
    for _ in range(steps):
        roll = chance.random()
        if roll < 0.02:
            world.restart()
        elif roll < 0.05:
            world.hang_up()
        elif roll < 0.06:
            world.host.forget_one()
        elif roll < 0.09:
            world.home.cancel(chance.randrange(JOBS))
        elif roll < 0.11:
            world.is_cut = not world.is_cut
        world.step()
    world.rough, world.is_cut = 0, False


def calm(world, is_done):
    for _ in range(2000):
        world.step()
        is_quiet = all(request.answer for request in world.requests)
        if is_done() and is_quiet and not (world.host.visits or world.state.traffic.visits or world.home.open):
            return
    raise AssertionError(f"queued: {world.home.queued}, open: {world.home.open}, visits: {list(world.host.visits)}")


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 40), marks=pytest.mark.slow)], ids=["few", "many"])
def test_whatever_is_lost_every_job_gets_a_result_that_the_host_made_and_no_visit_is_left(seeds):
    for seed in seeds:
        world = World(seed, JOBS, ("flock", "master")[seed % 2])
        home = world.home
        storm(world, 250)
        calm(world, lambda home=home: len(home.results.keys() | home.cancelled) == JOBS)
        assert all((job, end.seconds, end.outputs) in world.host.made for job, end in home.results.items()), seed


@pytest.mark.parametrize("seed", range(6))
def test_withdrawing_at_any_moment_leaves_every_job_with_the_home(seed):
    world = World(seed, JOBS)
    for _ in range(15 + 7 * seed):
        world.step()
    assert world.home.open
    world.state.withdraw(world.now)
    calm(world, lambda: world.state.has_withdrawn(world.now))
    assert world.home.queued | world.home.results.keys() == set(range(JOBS))
