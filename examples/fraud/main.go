// Fraud is a thalweg binary with one operator of its own, which notices a card that is used in two countries
// sooner than anyone could travel between them. From the root of the project:
//
//	go run ./examples/fraud run examples/fraud/go.yaml
package main

import (
	"errors"
	"time"

	"github.com/thalweg-io/thalweg/sdk"
	"github.com/thalweg-io/thalweg/sdk/operator"
)

// Payment is what the operator reads of each tuple.
type Payment struct {
	Card    string
	Country string
	Amount  float64
}

// Alert is what it emits.
type Alert struct {
	Card, Country, EarlierCountry string
	Amount                        float64
	SecondsApart                  int
}

// Sighting is a card's state: its latest payment.
type Sighting struct {
	Country string
	At      time.Time
}

// Travel is the operator, and holds its keys.
type Travel struct {
	Within time.Duration `key:"within"`
}

// Check runs when the job is validated.
func (t *Travel) Check() error {
	if t.Within <= 0 {
		return errors.New("within must be more than 0")
	}
	return nil
}

// Process is called with each payment and the state of its card.
func (t *Travel) Process(c operator.Context[Alert], p Payment, last *Sighting) error {
	if p.Country == "" {
		return errors.New("the payment has no country")
	}
	if apart := c.Time().Sub(last.At).Abs(); last.Country != p.Country && apart < t.Within {
		c.Emit(Alert{p.Card, p.Country, last.Country, p.Amount, int(apart.Seconds())})
	}
	if !c.Time().Before(last.At) {
		*last = Sighting{p.Country, c.Time()}
		c.SetTimer(operator.EventTime, last.At.Add(t.Within))
	}
	return nil
}

// OnTimer forgets a card whose latest payment can no longer matter.
func (t *Travel) OnTimer(_ operator.Context[Alert], _ operator.Timer, last *Sighting) error {
	*last = Sighting{}
	return nil
}

func main() {
	sdk.Keyed("travel", &Travel{Within: time.Hour})
	sdk.Main()
}
