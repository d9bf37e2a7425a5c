"""The protobuf messages of remote write, and OTLP's error, with only the fields that are read."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# A FileDescriptorProto in protobuf's text format. The time series of 1.0 stay bytes, to be read in bulk.
_DESCRIPTOR = """
name: "wire.proto"  syntax: "proto3"
message_type { name: "WriteRequest"
  field { number: 1 name: "timeseries" type: TYPE_BYTES label: LABEL_REPEATED }
  field { number: 3 name: "metadata" type_name: "Metadata" label: LABEL_REPEATED } }
message_type { name: "Metadata"
  field { number: 1 name: "type" type: TYPE_INT32 } field { number: 2 name: "family" type: TYPE_STRING } }
message_type { name: "TimeSeries"
  field { number: 1 name: "labels" type_name: "Label" label: LABEL_REPEATED }
  field { number: 2 name: "samples" type_name: "Sample" label: LABEL_REPEATED }
  field { number: 4 name: "histograms" type_name: "Histogram" label: LABEL_REPEATED } }
message_type { name: "Label"
  field { number: 1 name: "name" type: TYPE_STRING } field { number: 2 name: "value" type: TYPE_STRING } }
message_type { name: "Sample"
  field { number: 1 name: "value" type: TYPE_DOUBLE } field { number: 2 name: "time" type: TYPE_INT64 } }
message_type { name: "Histogram"
  field { number: 1 name: "whole_count" type: TYPE_UINT64 }
  field { number: 2 name: "float_count" type: TYPE_DOUBLE }
  field { number: 3 name: "sum" type: TYPE_DOUBLE } field { number: 15 name: "time" type: TYPE_INT64 } }
message_type { name: "RequestV2"
  field { number: 4 name: "symbols" type: TYPE_STRING label: LABEL_REPEATED }
  field { number: 5 name: "timeseries" type_name: "TimeSeriesV2" label: LABEL_REPEATED } }
message_type { name: "TimeSeriesV2"
  field { number: 1 name: "refs" type: TYPE_UINT32 label: LABEL_REPEATED }
  field { number: 2 name: "samples" type_name: "Sample" label: LABEL_REPEATED }
  field { number: 3 name: "histograms" type_name: "Histogram" label: LABEL_REPEATED }
  field { number: 5 name: "metadata" type_name: "MetadataV2" } }
message_type { name: "MetadataV2" field { number: 1 name: "type" type: TYPE_INT32 } }
message_type { name: "Status"
  field { number: 1 name: "code" type: TYPE_INT32 } field { number: 2 name: "message" type: TYPE_STRING } }
"""
MESSAGES = message_factory.GetMessages(
    [text_format.Parse(_DESCRIPTOR, descriptor_pb2.FileDescriptorProto())], descriptor_pool.DescriptorPool()
)
