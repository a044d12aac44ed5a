package moves

import (
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/stage"
)

func removal(i int) admin.Change { return admin.Change{Action: admin.Remove, Name: stage.Name(i)} }
