package riakpb

// A Code says what message a frame holds.
type Code uint8

// The codes. A comment names the message where that differs from the code, and "empty" means that there is none.
const (
	CodeError               Code = 0 // ErrorResponse
	CodePingRequest         Code = 1 // empty
	CodePingResponse        Code = 2 // empty
	CodeGetClientIDRequest  Code = 3 // empty
	CodeGetClientIDResponse Code = 4 // ClientID
	CodeSetClientIDRequest  Code = 5 // ClientID
	CodeSetClientIDResponse Code = 6 // empty
	CodeServerInfoRequest   Code = 7 // empty
	CodeServerInfoResponse  Code = 8

	CodeGetRequest     Code = 9
	CodeGetResponse    Code = 10
	CodePutRequest     Code = 11
	CodePutResponse    Code = 12
	CodeDeleteRequest  Code = 13
	CodeDeleteResponse Code = 14 // empty

	CodeListBucketsRequest  Code = 15
	CodeListBucketsResponse Code = 16 // ListResponse
	CodeListKeysRequest     Code = 17
	CodeListKeysResponse    Code = 18 // ListResponse
	CodeIndexRequest        Code = 25
	CodeIndexResponse       Code = 26
	CodePreflistRequest     Code = 33
	CodePreflistResponse    Code = 34

	CodeGetBucketRequest    Code = 19 // BucketRequest
	CodeGetTypeRequest      Code = 31
	CodePropsResponse       Code = 20 // answers both of those
	CodeSetBucketRequest    Code = 21
	CodeSetTypeRequest      Code = 32
	CodeSetPropsResponse    Code = 22 // empty; answers both of those
	CodeResetBucketRequest  Code = 29 // BucketRequest
	CodeResetBucketResponse Code = 30 // empty

	CodeUpdateCounterRequest  Code = 50
	CodeUpdateCounterResponse Code = 51 // CounterResponse
	CodeGetCounterRequest     Code = 52
	CodeGetCounterResponse    Code = 53 // CounterResponse
	CodeFetchRequest          Code = 80
	CodeFetchResponse         Code = 81
	CodeUpdateRequest         Code = 82
	CodeUpdateResponse        Code = 83

	CodeAuthRequest  Code = 253
	CodeAuthResponse Code = 254 // empty
	CodeStartTLS     Code = 255 // empty; answers itself, and then the handshake begins
)
