package protobuf

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/rig"
)

const increment = k + `type:"counter" op{counter{}} `

// alone runs a test on node 0 of three, once it knows that the others have crashed. It then fails requests at once.
func alone(t *testing.T, test func(cluster *rig.Cluster, c client)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		cluster.Crash(1)
		cluster.Crash(2)
		time.Sleep(time.Minute)
		c := connect(t, cluster)
		must(t, c.AskForAdditions())
		test(cluster, c)
	})
}

func TestRequestsOutlastAnOutageAndTakeEffectOnce(t *testing.T) {
	alone(t, func(cluster *rig.Cluster, c client) {
		t, others := c.t, map[exchange]client{}
		for e, request := range map[exchange]string{
			update:   increment + `return_body:true`,
			put:      k + `content{value:"v"} if_none_match:true`,
			get:      `bucket:"b" key:"other"`,
			listKeys: `bucket:"empty"`,
		} {
			others[e] = connect(t, cluster)
			others[e].write(frame(t, e, request+` timeout:30000`))
		}
		time.Sleep(2 * time.Second)
		cluster.Start(1)
		for e, other := range others {
			if err := other.Receive(e.code+1, parse(t, e.response, ``)); err != nil {
				t.Errorf("code %d: %v", e.code, err)
			}
		}
		c.gets(fetch, k+`type:"counter"`, `type:COUNTER value{counter:1}`)
	})
}

func TestAFailureComesBeforeRiaksClientsGiveUp(t *testing.T) {
	alone(t, func(_ *rig.Cluster, c client) {
		began := time.Now()
		c.isRefused(update, increment, "timeout: ")
		if took := time.Since(began); took < 3*time.Second || took > 4*time.Second {
			c.t.Errorf("it took %v", took)
		}
	})
}

func TestAnUpdateThatFailsHalfwayCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		c := connect(t, cluster)
		must(t, c.AskForAdditions())
		cluster.Crash(2)
		// Each try reaches two owners, and fails for want of the third.
		if failure := c.isRefused(update, increment+`w:3`, "timeout: "); !failure.GetMayHaveApplied() {
			t.Errorf("the failure is %v", failure)
		}
		_, _ = c.try(update, k+`type:"map" op{map{updates{field{name:"n" type:COUNTER} counter{}}}} w:3`)
		_, _ = c.try(put, k+`type:"multi" content{value:"v"} w:3`)
		c.gets(fetch, k+`type:"map" include_context:false`, `type:MAP value{map{field{name:"n" type:COUNTER} counter:1}}`)
		c.gets(fetch, k+`type:"counter"`, `type:COUNTER value{counter:1}`)
		if siblings := c.read(k + `type:"multi"`).Content; len(siblings) != 1 {
			t.Errorf("a put without a key left %d siblings", len(siblings))
		}
	})
}

// The node joins increments that arrive together, and each of their requests then repeats the whole sum.
func TestIncrementsThatFailTogetherCountOnceEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		cluster.Net.Freeze("n2")
		var clients []client
		for i := range 20 {
			c := connect(t, cluster)
			c.write(frame(t, update, fmt.Sprintf(k+`type:"counter" op{counter{increment:%d}} w:3 timeout:60000`, 1<<i)))
			clients = append(clients, c)
		}
		time.Sleep(100 * time.Millisecond)
		cluster.Crash(2)
		cluster.Net.Thaw("n2")
		time.Sleep(45 * time.Second)
		cluster.Start(2)
		for _, c := range clients {
			must(t, c.Receive(riakpb.CodeUpdateResponse, nil))
		}
		clients[0].gets(fetch, k+`type:"counter"`, fmt.Sprintf(`type:COUNTER value{counter:%d}`, 1<<20-1))
	})
}

func TestAStoppingNodeAnswersWhatHasBegunAndClosesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		idle, busy := connect(t, cluster), connect(t, cluster)
		cluster.Net.Freeze("n2")
		busy.write(frame(t, put, putOf(1)+` w:3`))
		closed := beginToStop(cluster)
		idle.isClosed()
		cluster.Net.Thaw("n2")
		must(t, busy.Receive(riakpb.CodePutResponse, nil))
		busy.isClosed()
		must(t, <-closed)
	})
}

// After an error frame the client would send the update to another node, where it would count again.
func TestAStoppingNodeFinishesARequestOfSeveralSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		c := connect(t, cluster)
		cluster.Net.Freeze("n2")
		c.write(frame(t, update, increment+`w:3 return_body:true`))
		closed := beginToStop(cluster)
		cluster.Net.Thaw("n2")
		var response riakpb.UpdateResponse
		if err := c.Receive(riakpb.CodeUpdateResponse, &response); err != nil || response.GetCounter() != 1 {
			t.Errorf("got {%v}, %v", &response, err)
		}
		must(t, <-closed)
	})
}

func TestAStoppingNodeKeepsTryingOnlyWhatMayHaveTakenEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := newCluster(t, rig.Config{Nodes: 3, Simulated: true})
		writer, reader := connect(t, cluster), connect(t, cluster)
		cluster.Crash(2)
		writer.write(frame(t, update, increment+`w:3 return_body:true timeout:60000`))
		time.Sleep(30 * time.Second)
		reader.write(frame(t, get, k+`r:3 timeout:60000`))
		closed := beginToStop(cluster)
		reader.receivesError("")
		cluster.Start(2)
		var response riakpb.UpdateResponse
		if err := writer.Receive(riakpb.CodeUpdateResponse, &response); err != nil || response.GetCounter() != 1 {
			t.Errorf("got {%v}, %v", &response, err)
		}
		must(t, <-closed)
	})
}

// beginToStop lets the requests that have been sent begin, and then has node 0 drain them.
func beginToStop(cluster *rig.Cluster) <-chan error {
	time.Sleep(100 * time.Millisecond)
	closed := make(chan error, 1)
	go func() { closed <- cluster.Machine(0).Node().Close() }()
	synctest.Wait()
	return closed
}

// A client whose own time is up closes its connection, and sends the request again.
func TestAWriteIsNotTriedAgainOnceItsClientHasGone(t *testing.T) {
	alone(t, func(cluster *rig.Cluster, c client) {
		impatient := connect(c.t, cluster)
		impatient.write(frame(c.t, put, k+`type:"multi" content{value:"v"} if_none_match:true timeout:60000`))
		time.Sleep(time.Second)
		must(c.t, impatient.Close())
		time.Sleep(time.Second)
		cluster.Start(1)
		time.Sleep(time.Minute)
		c.gets(get, k+`type:"multi"`, ``)
	})
}
