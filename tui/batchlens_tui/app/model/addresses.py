"""From the addresses that are stored to the app's places."""

from contextlib import suppress

from batchlens.errors import RangeError
from batchlens.run.address import Address, segment_of
from batchlens.run.run import Run
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.model.workspace import Workspace


def place_at(workspace: Workspace, address: Address) -> Place:
    """Return the address's window, or its iteration if that reads the window no longer."""
    run = workspace.run
    if address.iteration is None:
        segment = segment_of(run, address)
        if segment.run is not run:
            raise RangeError(f"That sample is of job {address.job}: press J to follow its line")
        return workspace.view_of(segment, address.stream).at_sample(address.sample or 0)
    view = workspace.view_of(run.segment_at(address.iteration), address.stream)
    if address.sample is not None:
        with suppress(RangeError):
            place = view.at_sample(address.sample, address.iteration)
            if place.iteration == address.iteration:
                return place
    return view.at_iteration(address.iteration)


def have_parted(one: Run, other: Run, iteration: int) -> bool:
    """Return whether two lines of a run have different jobs at an iteration."""
    return one.history.job_at(iteration).number != other.history.job_at(iteration).number
