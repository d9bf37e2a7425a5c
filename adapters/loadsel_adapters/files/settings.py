"""Settings for recordings that leave something in doubt."""

from typing import Literal

from pydantic import Field

from loadsel.settings import Name, TimeZone
from loadsel_adapters.relabel.rules import MappingSettings

DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal["point", "comma"]


class FileSettings(MappingSettings):
    table: Name | None = Field(
        None, description="The table, sheet or JSON path to read, if a file has several."
    )
    time_column: Name | None = Field(None, description="The column of times, if it has no usual name.")
    server_column: tuple[Name, ...] = Field(
        (), description="A column that names the server, or is part of its name."
    )
    columns: Literal["servers", "metrics"] | None = Field(
        None, description="With no column of servers, whether the columns are `servers` or one's `metrics`."
    )
    dates: DateOrder | None = Field(
        None, description="Whether 01/02/26 is `day-first`, `month-first` or `year-first`."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark: `point` or `comma`.")
    file_timezone: TimeZone | None = Field(
        None, description="The zone of times that have no offset. [default: the time zone]"
    )

    @property
    def zone_of_files(self) -> str | None:
        """None unless the user has named a zone."""
        return self.file_timezone or (self.timezone if "timezone" in self.model_fields_set else None)
