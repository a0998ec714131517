package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/connector/broker"
)

const (
	// tryTimeout bounds one try, and so how long an abandoned transaction can hold up the topic's readers.
	tryTimeout = time.Minute
	// A try that takes longer than slowTry shows in the job's status.
	slowTry = 2 * time.Second
	// batchOverhead is more than the headers of a batch and of its one record.
	batchOverhead = 128
)

// producer sends output over one client, which it replaces after any failure. That is its only recovery: a new client
// fences the old one and reads the marker, which settles a commit whose outcome was not heard.
type producer struct {
	*Sink
	env      connector.SinkEnv
	dialer   dialer
	restrict func(limit int)
	marker   connector.Marker

	client *kgo.Client
	// last is what the marker says, for as long as client is not fenced.
	last    mark
	records []kgo.Record
	// unreachable is why the last connection failed, which the library keeps to itself while it retries.
	unreachable atomic.Pointer[error]
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (p *producer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	p.unreachable.Store(&err)
}

// write sends output at least once.
func (p *producer) write(output []byte) error {
	return p.persist(false, func(ctx context.Context) error { return p.produce(ctx, output) })
}

// publish sends whatever part of the output the marker does not cover.
func (p *producer) publish(offset int64, output []byte) error {
	next := mark{
		Version: markerVersion, Published: offset + int64(len(output)), Writer: p.marker.Writer, Job: p.env.Job, Topic: p.Topic,
	}
	return p.persist(true, func(ctx context.Context) error {
		if err := p.marker.Check(p.last.Published, p.last.Writer, offset); err != nil || p.last.Published >= next.Published {
			return err
		}
		if err := p.client.BeginTransaction(); err != nil {
			return err
		}
		if err := p.produce(ctx, output[p.last.Published-offset:], p.markerRecord(next)); err != nil {
			return err
		}
		if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
		p.last = next
		return nil
	})
}

// persist repeats a step with a connected client until it works.
func (p *producer) persist(transactional bool, step func(context.Context) error) error {
	outage := connector.Outage{Context: p.env.Context, Waiting: p.env.Waiting}
	return outage.Persist(func() error {
		ctx, cancel := context.WithTimeoutCause(p.env.Context, tryTimeout, errNoAnswer)
		defer cancel()
		reported := make(chan struct{})
		slow := time.AfterFunc(slowTry, func() {
			p.env.Waiting(p.failure(errNoAnswer))
			close(reported)
		})
		var err error
		if p.client == nil {
			err = p.connect(ctx, transactional)
		}
		if err == nil {
			err = step(ctx)
		}
		if !slow.Stop() {
			<-reported
			p.env.Waiting(nil)
		}
		if err != nil {
			err = p.failure(explain(ctx, err))
			p.disconnect()
		}
		return err
	})
}

func (p *producer) failure(cause error) error {
	if last := p.unreachable.Load(); last != nil && errors.Is(cause, errNoAnswer) {
		cause = cmp.Or(*last, cause)
	}
	if errors.Is(cause, kerr.MessageTooLarge) || errors.Is(cause, kerr.RecordListTooLarge) {
		cause = connector.Pause(fmt.Errorf("%w; raise the topic's max.message.bytes, and resume the job", cause))
	}
	return fmt.Errorf("cannot write to the Kafka topic %s: %w", p.Topic, cause)
}

// topicFacts is what the sink must know of its topic.
type topicFacts struct {
	replicas   int
	batchBytes int
}

// inspectTopic also has the topic made, if the brokers make topics on demand.
func (p *producer) inspectTopic(ctx context.Context) (facts topicFacts, err error) {
	client, err := p.dialer.client(kgo.WithHooks(p))
	if err != nil {
		return facts, err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &p.Topic}}, true
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return facts, err
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return facts, err
		}
		for _, partition := range topic.Partitions {
			facts.replicas = len(partition.Replicas)
		}
	}
	limit, err := topicSetting(ctx, kadm.NewClient(client), p.Topic, "max.message.bytes")
	facts.batchBytes = max(p.Limit()+batchOverhead, 1<<10)
	if limit, _ := strconv.Atoi(limit); limit > 0 {
		facts.batchBytes = min(limit, 32<<20)
		p.restrict(limit - batchOverhead)
	}
	return facts, err
}

// topicSetting is empty if the user may not see it.
func topicSetting(ctx context.Context, admin *kadm.Client, topic, name string) (string, error) {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return "", nil
	}
	for _, resource := range described {
		for _, setting := range resource.Configs {
			if setting.Key == name {
				return setting.MaybeValue(), nil
			}
		}
		err = cmp.Or(err, resource.Err)
	}
	return "", err
}

func (p *producer) connect(ctx context.Context, transactional bool) error {
	facts, err := p.inspectTopic(ctx)
	if err != nil {
		return err
	}
	options := []kgo.Opt{
		kgo.WithHooks(p), kgo.WithContext(p.env.Context), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytes(int32(max(facts.batchBytes, 512))), kgo.RecordPartitioner(p.partitioner()),
	}
	if transactional {
		options = append(options, kgo.TransactionalID(p.id()), kgo.TransactionTimeout(tryTimeout))
	}
	if p.client, err = p.dialer.client(options...); err != nil || !transactional {
		return err
	}
	if err := p.ensureMarkerTopic(ctx, facts.replicas); err != nil {
		return fmt.Errorf("the topic of its marker, %s: %w", p.markerTopic(), err)
	}
	// Taking the producer id fences every earlier holder, and returns once its last transaction has ended either way.
	// Only then can the marker be believed.
	if _, _, err := p.client.ProducerID(ctx); err != nil {
		return fmt.Errorf("its transactional id, %s: %w", p.id(), err)
	}
	if p.last, err = p.readMarker(ctx); err != nil {
		return fmt.Errorf("its marker in %s: %w", p.markerTopic(), err)
	}
	return nil
}

func (p *producer) disconnect() {
	if p.client != nil {
		p.client.Close()
		// The old client may still be failing its records.
		p.client, p.records = nil, nil
	}
}

// produce returns once the brokers have all of the output's messages, and the other records.
func (p *producer) produce(ctx context.Context, output []byte, others ...*kgo.Record) error {
	var failed atomic.Pointer[error]
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			failed.CompareAndSwap(nil, new(err))
			cancel()
		}
	}
	for p.records = p.records[:0]; len(output) > 0 && failed.Load() == nil; {
		// Records that are in flight stay where they are; the next call starts with the largest slice.
		if len(p.records) == cap(p.records) {
			p.records = make([]kgo.Record, 0, min(max(2*cap(p.records), 64), 1<<16))
		}
		p.records = append(p.records, kgo.Record{Topic: p.Topic})
		record := &p.records[len(p.records)-1]
		record.Key, record.Value, output = broker.Cut(output)
		p.client.Produce(ctx, record, promise)
	}
	for _, record := range others {
		p.client.Produce(ctx, record, promise)
	}
	err := p.client.Flush(ctx)
	if cause := failed.Load(); cause != nil {
		return *cause
	}
	// Flush does not wait to hear of a record that was given up before it had room in the buffer.
	return cmp.Or(err, ctx.Err())
}
