"""The server's settings. Each is also an environment variable: `threads` is OPWIRE_THREADS."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Limits(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OPWIRE_", env_ignore_empty=True, frozen=True)

    max_body_bytes: int = Field(default=1 << 30, gt=0, description="Size of an HTTP request's body.")
    max_response_elements: int = Field(
        default=1 << 27, gt=0, description="Tensor elements in an HTTP response."
    )
    max_batch_ops: int = Field(default=10_000, gt=0, description="Ops in an HTTP batch.")
    max_sessions: int = Field(default=64, gt=0, description="Sessions open at once.")
    call_timeout_seconds: float = Field(
        default=300, gt=0, description="Time that an HTTP call may compute for."
    )
    session_idle_seconds: float = Field(
        default=3600, gt=0, description="Time that an HTTP session may go unused."
    )


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OPWIRE_", env_ignore_empty=True, frozen=True)

    device: str = Field(default="auto", description="auto, cpu, cuda, or a list such as cuda:0,cuda:1.")
    workers: int = Field(default=2, gt=0, description="Processes that share the stateless calls.")
    threads: int | None = Field(default=None, gt=0, description="Torch threads in each worker.")
    tf32: bool = Field(default=False, description="Let CUDA round float32 products to TF32.")
    limits: Limits = Field(default_factory=Limits)
