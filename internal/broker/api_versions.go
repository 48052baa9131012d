package broker

// ApiVersions, versions 0 to 5.

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.min, MaxVersion: a.max}
}

func (c *client) apiVersions(req *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	resp := kmsg.NewPtrApiVersionsResponse()
	// From version 5 a client may say whom it means to reach (KIP-1242).
	switch named := req.ClusterID != nil; {
	case req.Version >= 5 && named != (req.NodeID != -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
	case named && (*req.ClusterID != c.Replicas.View().Image.Cluster || req.NodeID != c.Config.ID):
		resp.ErrorCode = kerr.RebootstrapRequired.Code
	default:
		for i := range apis {
			resp.ApiKeys = append(resp.ApiKeys, apis[i].advertised())
		}
	}
	return resp
}

// unsupportedAPIVersions tells a client that is too new which versions to try.
func unsupportedAPIVersions(a *api) *kmsg.ApiVersionsResponse {
	return &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: []kmsg.ApiVersionsResponseApiKey{a.advertised()}}
}
