package service

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/kvd/kvd/object/datatype"
)

// This file is the properties datatype and hll_precision.

func normalDatatype(value string, _ int) (string, error) {
	if kind, _ := datatype.ParseKind(word(value)); !kind.StandsAlone() {
		return "", errors.New("it must be counter, set, gset, map or hll")
	}
	return strconv.Quote(word(value)), nil
}

func normalPrecision(value string, _ int) (string, error) {
	n, err := strconv.Atoi(word(value))
	if err != nil || n < datatype.MinPrecision || n > datatype.MaxPrecision {
		return "", fmt.Errorf("it must be an integer from %d to %d", datatype.MinPrecision, datatype.MaxPrecision)
	}
	return strconv.Itoa(n), nil
}

func (p props) datatype() datatype.Kind {
	kind, _ := datatype.ParseKind(word(p.value("datatype")))
	return kind
}

func (p props) precision() uint8 {
	n, _ := strconv.ParseUint(p.value("hll_precision"), 10, 8)
	return uint8(n)
}

// checkDatatype refuses new overrides under which stored values would be misread.
func (p props) checkDatatype(own map[string]string, newType bool) error {
	after := p
	after.own = own
	switch kind := after.datatype(); {
	case kind != p.datatype() && !newType:
		return badInput("the property datatype can only be set as a bucket type is created, and never changes")
	case kind != 0 && after.resolve().lastWriteWins:
		return badInput("a datatype needs allow_mult to be true, and last_write_wins false")
	case kind != datatype.HLL && after.precision() != 0:
		return badInput("only the datatype hll has the property hll_precision")
	case after.precision() > p.precision() && !newType:
		return badInput("the property hll_precision is %d; it may fall, but not rise", p.precision())
	}
	return nil
}
