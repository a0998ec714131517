package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	shortestProbePause, longestProbePause = 5 * time.Millisecond, 500 * time.Millisecond
	// probesPerTurnover is how often the cursor is moved in the time that a stream takes to replace its messages.
	probesPerTurnover = 10
)

// probePause is shorter on a stream that keeps little. Other subjects' messages are never delivered, so those that
// come and go between two probes cannot be told from a loss.
func (f *feed) probePause(info *jetstream.StreamInfo) time.Duration {
	if f.Subject == "" {
		return longestProbePause
	}
	turnover := cmp.Or(info.Config.MaxAge, time.Hour)
	if config := info.Config; info.State.Msgs > 0 && (config.MaxMsgs > 0 || config.MaxBytes > 0) {
		turnover = min(turnover, info.TimeStamp.Sub(info.State.FirstTime))
	}
	return min(max(turnover/probesPerTurnover, shortestProbePause), longestProbePause)
}

// probe is what a session knows of its consumer's progress.
type probe struct {
	consumer jetstream.Consumer
	received uint64
	moved    time.Time
}

// probe finds a consumer that is gone or stuck. If it has caught up, the cursor passes the other subjects' messages,
// so that their expiry is not taken for a loss.
func (f *feed) probe(p *probe) error {
	info, err := f.streamInfo()
	if err != nil {
		return err
	}
	state, err := ask(f.session, p.consumer.Info)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return errRestart
	}
	behind := err != nil || state.NumPending > 0 || state.Delivered.Consumer != p.received
	if !behind && f.cursor.Next <= info.State.LastSeq {
		behind, err = f.hasUnread()
	}
	if err == nil && behind && time.Since(p.moved) > 2*answerTimeout {
		return errRestart
	} else if err != nil || behind {
		return err
	}
	// Nothing is unread now, but something may have been when the stream was first looked at, and have expired since.
	last := info.State.LastSeq
	if f.cursor.Next <= last {
		if info, err = f.streamInfo(); err != nil {
			return err
		}
	}
	if f.beginning {
		f.beginning, f.cursor.Next = false, max(f.cursor.Next, first(info))
	}
	if err := f.checkCursor(info, f.cursor.Next); err != nil {
		return err
	}
	f.cursor.Next, p.moved = max(f.cursor.Next, last+1), time.Now()
	f.deliver(delivery{quiet: p.moved})
	return nil
}

// hasUnread asks the stream's leader for a message from the cursor on. A consumer may be on a replica that lags, so its
// having nothing pending proves nothing; and the library's GetMsg may be answered by such a replica too.
func (f *feed) hasUnread() (bool, error) {
	question, _ := json.Marshal(map[string]any{"seq": f.cursor.Next, "next_by_subj": cmp.Or(f.Subject, ">")})
	reply, err := ask(f.session, func(ctx context.Context) (*nats.Msg, error) {
		return f.session.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+f.Stream, question)
	})
	if err != nil {
		return false, err
	}
	var answer struct{ Error *jetstream.APIError }
	if err := json.Unmarshal(reply.Data, &answer); err != nil || answer.Error == nil {
		return true, err
	} else if answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return false, answer.Error
	}
	return false, nil
}
