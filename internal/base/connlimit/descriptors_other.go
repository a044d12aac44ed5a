//go:build !unix

package connlimit

import (
	"errors"
	"math"
)

func descriptorLimit() int { return math.MaxInt32 }

func openDescriptors() (int, error) { return 0, errors.ErrUnsupported }
