from idlegrid_runtime.launch import run_service
from idlegrid_runtime.service import Service
from idlegrid_scheduler.shell import Scheduler


def setup(service: Service) -> None:
    scheduler = Scheduler(service.bus)
    scheduler.export_metrics()
    service.duties.append(scheduler.run)


if __name__ == "__main__":
    run_service("scheduler", setup)
