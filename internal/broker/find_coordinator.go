package broker

// FindCoordinator, versions 0 to 6. There are no coordinators, and the answer
// says so. It is served because librdkafka uses lz4 only if it is.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *client) findCoordinator(req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	code, message := kerr.UnsupportedVersion.Code, new("Weir does not support consumer groups or transactions; assign partitions directly.")
	resp := &kmsg.FindCoordinatorResponse{ErrorCode: code, ErrorMessage: message, NodeID: -1, Port: -1}
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators,
			kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: code, ErrorMessage: message, NodeID: -1, Port: -1})
	}
	return resp
}
