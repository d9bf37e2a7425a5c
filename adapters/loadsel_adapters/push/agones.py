"""The Agones webhook's review, as telemetry and as an answer."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from loadsel.balance.pool_state import REPLICAS, RESERVED, Count
from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch, make_batch

MAX_REPLICAS = 2**31 - 1
Replicas = Annotated[int, Field(ge=0, le=MAX_REPLICAS, strict=True)]


class FleetStatus(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    replicas: Replicas
    allocated_replicas: Replicas = 0
    reserved_replicas: Replicas = 0

    @property
    def count(self) -> Count:
        return Count(self.allocated_replicas, self.replicas, self.reserved_replicas)

    def samples(self, pool: str, load: str, now: int) -> Batch:
        values: list[float] = [self.allocated_replicas, self.replicas, self.reserved_replicas]
        return make_batch(server=None, pool=pool, metric=[load, REPLICAS, RESERVED], time=now, value=values)


class FleetRequest(BaseModel):
    uid: str
    name: str = Field(min_length=1, max_length=253)
    namespace: str = ""
    status: FleetStatus


class Review(BaseModel):
    request: FleetRequest

    @classmethod
    def parsed(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, fault["loc"])) or "body"
            raise InputError(f"{field}: {fault['msg']}; send an Agones FleetAutoscaleReview") from None

    def answered(self, replicas: int) -> dict[str, Any]:
        # `scale: false` would cancel a scale-up in progress, so the target is always repeated.
        response = {"uid": self.request.uid, "scale": True, "replicas": min(replicas, MAX_REPLICAS)}
        return {"request": self.request.model_dump(by_alias=True), "response": response}
