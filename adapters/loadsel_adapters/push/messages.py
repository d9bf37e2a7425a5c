"""The protobuf messages of remote write, and OTLP's error, with only the fields that are read."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A field is `number type name`, with `*` before a repeated type. Time series stay bytes, to be read in bulk.
_MESSAGES = {
    "WriteRequest": ["1 *bytes timeseries", "3 *Metadata metadata"],
    "Metadata": ["1 int32 type", "2 string family"],
    "TimeSeries": ["1 *Label labels", "2 *Sample samples", "4 *Histogram histograms"],
    "Label": ["1 string name", "2 string value"],
    "Sample": ["1 double value", "2 int64 time"],
    "Histogram": ["1 uint64 whole_count", "2 double float_count", "3 double sum", "15 int64 time"],
    "RequestV2": ["4 *string symbols", "5 *TimeSeriesV2 timeseries"],
    "TimeSeriesV2": ["1 *uint32 refs", "2 *Sample samples", "3 *Histogram histograms", "5 TypeV2 metadata"],
    "TypeV2": ["1 int32 type"],
    "Status": ["1 int32 code", "2 string message"],
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, kind, field_name in map(str.split, fields):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.lstrip("*")) in _MESSAGES:
                field.type_name = kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


MESSAGES = _classes()
