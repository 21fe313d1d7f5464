package wire

import "encoding/json"

// Version is the version of Strand's additions to the protocol.
const Version = 1

// Identify is the body of IDENTIFY. Zero means the default; times are in milliseconds.
type Identify struct {
	ClientID            string `json:"client_id,omitempty"`
	Hostname            string `json:"hostname,omitempty"`
	UserAgent           string `json:"user_agent,omitempty"`
	ShortID             string `json:"short_id,omitempty"`
	LongID              string `json:"long_id,omitempty"`
	FeatureNegotiation  bool   `json:"feature_negotiation,omitempty"`
	TLSv1               bool   `json:"tls_v1,omitempty"`
	Snappy              bool   `json:"snappy,omitempty"`
	Deflate             bool   `json:"deflate,omitempty"`
	DeflateLevel        int    `json:"deflate_level,omitempty"`
	HeartbeatInterval   int64  `json:"heartbeat_interval,omitempty"`
	OutputBufferSize    int64  `json:"output_buffer_size,omitempty"`
	OutputBufferTimeout int64  `json:"output_buffer_timeout,omitempty"`
	MsgTimeout          int64  `json:"msg_timeout,omitempty"`
	SampleRate          int    `json:"sample_rate,omitempty"`

	// The presence of any of these, even as null, marks the partitioned dialect,
	// unless Strand is set. DesiredTag is a string, and ExtFilter an object.
	ExtendSupport json.RawMessage `json:"extend_support,omitempty"`
	DesiredTag    json.RawMessage `json:"desired_tag,omitempty"`
	ExtFilter     json.RawMessage `json:"ext_filter,omitempty"`
	Multiplexing  json.RawMessage `json:"multiplexing,omitempty"`

	// Strand is the highest Version that the client speaks.
	Strand int `json:"strand,omitempty"`
}

// Features answers an IDENTIFY that negotiates. Java clients search it for
// substrings, so it is sent compact and in this order.
type Features struct {
	MaxRdyCount         int    `json:"max_rdy_count"`
	Version             string `json:"version"`
	MaxMsgTimeout       int64  `json:"max_msg_timeout"`
	MsgTimeout          int64  `json:"msg_timeout"`
	TLSv1               bool   `json:"tls_v1"`
	Deflate             bool   `json:"deflate"`
	DeflateLevel        int    `json:"deflate_level"`
	MaxDeflateLevel     int    `json:"max_deflate_level"`
	Snappy              bool   `json:"snappy"`
	SampleRate          int    `json:"sample_rate"`
	AuthRequired        bool   `json:"auth_required"`
	OutputBufferSize    int64  `json:"output_buffer_size"`
	OutputBufferTimeout int64  `json:"output_buffer_timeout"`
	DesiredTag          string `json:"desired_tag,omitempty"`

	// These go only to a client that named a Strand version.
	Strand        int   `json:"strand,omitempty"`          // the version agreed on
	MaxMsgSize    int   `json:"max_msg_size,omitempty"`    // of one message's body
	MaxBodySize   int   `json:"max_body_size,omitempty"`   // of one batch's records
	MaxReqTimeout int64 `json:"max_req_timeout,omitempty"` // the longest delay
}

// Authorized answers an AUTH that succeeds.
type Authorized struct {
	Identity        string `json:"identity"`
	IdentityURL     string `json:"identity_url"`
	PermissionCount int    `json:"permission_count"`
}
