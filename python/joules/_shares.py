"""The immutable figures of a server's requests. Fields are in the order that _core gives."""

from __future__ import annotations

from dataclasses import dataclass

from ._figure import figure


class _Shown:
    def __repr__(self) -> str:
        shown = (
            f"{name}={figure(value, trim=True) if isinstance(value, float) else repr(value)}"
            for name, value in vars(self).items()
            if value is not None or name == "energy_j"
        )
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Share(_Shown):
    """One request's share of the energy above idle. What is unknown is None.

    A share is a convention: a request pays for its own tokens, and for an equal part of each
    engine step that it is in. If `idle_energy_j` is None, `energy_j` includes the idle draw.
    """

    id: str | None
    model: str | None
    outcome: str
    energy_j: float | None
    error_j: float | None
    idle_energy_j: float | None
    start_s: float
    duration_s: float
    first_token_s: float | None
    prompt_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    concurrency: float | None
    fitted: bool
    complete: bool


@dataclass(frozen=True, repr=False)
class Serving(_Shown):
    """The settled requests together. What is unknown is None.

    `energy_j`, `idle_energy_j` and `unexplained_energy_j` add up to the run's total. Unless it is
    `fitted`, the energy per output token includes that of the prompts.
    """

    requests: int
    unfollowed_requests: int
    prompt_tokens: int | None
    output_tokens: int | None
    energy_j: float | None
    error_j: float | None
    energy_per_prompt_token_j: float | None
    error_per_prompt_token_j: float | None
    energy_per_output_token_j: float | None
    error_per_output_token_j: float | None
    idle_power_w: float | None
    idle_energy_j: float | None
    unexplained_energy_j: float | None
    fitted: bool
    complete: bool
