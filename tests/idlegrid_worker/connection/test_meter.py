from idlegrid_worker.connection.meter import Meter
from tests.idlegrid_worker.scripted_grid import ScriptedGrid

MB = 10**6


def test_downloads_at_once_share_their_time_and_small_ones_say_nothing():
    meter = Meter()
    meter.on_begin(0)
    meter.on_end(1000, 5)
    assert meter.rate is None
    meter.on_begin(100)
    meter.on_begin(101)
    meter.on_end(30 * MB, 103)
    meter.on_end(10 * MB, 104)
    assert meter.rate == 10 * MB
    for began in range(200, 300, 10):
        meter.on_begin(began)
        meter.on_end(8 * MB, began + 4)
    assert 2 * MB < meter.rate < 3 * MB


async def test_a_worker_reports_the_rate_at_which_it_has_fetched(tmp_path):
    async with ScriptedGrid(tmp_path) as grid:
        await grid.start_worker()
        await grid.run("true")
        assert grid.fetch_rate is None
        await grid.run("true", inputs=[grid.warehouse.add("db", bytes(2 * MB))])
        assert grid.fetch_rate > 1000
