package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/kvd/kvd/internal/api"
)

// readOps returns the operations in the body of a batch.
func (c *call) readOps() ([]api.Op, error) {
	// In base64 the largest value must still fit.
	body, err := c.body(max(api.MaxBatchBytes, 2*c.MaxValueBytes))
	if err != nil {
		return nil, err
	}
	if ops, ok := api.SkimBatch(body); ok {
		return ops, nil
	}
	return decodeOps(body)
}

// decodeOps takes every spelling of a batch, and says what is wrong with anything else.
func decodeOps(body []byte) ([]api.Op, error) {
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

func (l *opList) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return badRequest(`the field "ops" must be a list`)
	}
	for *l = (opList{}); decoder.More(); {
		if len(*l) == api.MaxBatchOps {
			return refuse(http.StatusRequestEntityTooLarge, "the batch has more than the limit of %d operations", api.MaxBatchOps)
		}
		var op api.Op
		if err := decoder.Decode(&op); err != nil {
			return badJSON(fmt.Sprintf("ops[%d]", len(*l)), err)
		}
		*l = append(*l, op)
	}
	return nil
}
