from idlegrid.cli._work.relay import describe_move, describe_race

__all__ = ["describe_move", "describe_race"]
