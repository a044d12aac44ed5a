package httpapi

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
)

// readOps returns the operations in the body of a batch.
func (c *call) readOps() ([]api.Op, error) {
	// In base64 the largest value must still fit.
	body, err := c.body(max(api.MaxBatchBytes, 2*c.MaxValueBytes))
	if err != nil {
		return nil, err
	}
	var batch struct {
		Ops opList `json:"ops"`
	}
	if err := decodeJSON(body, &batch); err != nil {
		return nil, err
	}
	if batch.Ops == nil {
		return nil, badRequest(`the body must look like {"ops":[{"op":"get","bucket":"b","key":"k"}]}`)
	}
	return batch.Ops, nil
}

// opList stops decoding at the limit: a few bytes of JSON make a much larger Op.
type opList []api.Op

func (l *opList) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if token, err := in.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '[' {
		return badRequest(`the field "ops" must be a list`)
	}
	for *l = (opList{}); in.PeekKind() != ']'; {
		if len(*l) == api.MaxBatchOps {
			return refuse(http.StatusRequestEntityTooLarge, "the batch has more than the limit of %d operations", api.MaxBatchOps)
		}
		*l = append(*l, api.Op{})
		if err := json.UnmarshalDecode(in, &(*l)[len(*l)-1]); err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}
