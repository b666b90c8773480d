package admin

import (
	"context"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/internal/store"
)

// Rooms is one room, or All. All must be asked for, so that a name that was left out does not mean it.
type Rooms struct {
	Room string `json:"room,omitempty"`
	All  bool   `json:"all,omitempty"`
}

// Pauses is what is paused.
type Pauses struct {
	All bool `json:"all"`
	// Partly means that a pause or resumption of all rooms failed midway, and should be repeated.
	Partly bool     `json:"partly,omitempty"`
	Rooms  []string `json:"rooms"`
	// InFlight is how many attempts are still under way in the rooms that the call was about.
	InFlight int `json:"in_flight,omitempty"`
}

func (a *Admin) setPause(c echo.Context, action string, set func(room string) error) (Pauses, error) {
	rooms, err := decode[Rooms](c)
	if err != nil {
		return Pauses{}, err
	}
	if rooms.All == (rooms.Room != "") {
		return Pauses{}, invalid("give either a room, or all")
	}
	err = set(rooms.Room)
	a.audit(c, action, err, "room", rooms.Room, "all", rooms.All)
	if err != nil {
		return Pauses{}, err
	}
	return a.pausesFor(c, rooms.Room)
}

func (a *Admin) pausesFor(c echo.Context, room string) (Pauses, error) {
	pauses, err := a.pauses(c.Request().Context())
	if err == nil {
		pauses.InFlight, err = a.Outbox.InFlight(c.Request().Context(), room)
	}
	return pauses, err
}

func (a *Admin) pauses(ctx context.Context) (Pauses, error) {
	rooms, shards, err := a.Outbox.Paused(ctx)
	return Pauses{All: shards == store.Shards, Partly: shards%store.Shards != 0, Rooms: append([]string{}, rooms...)}, err
}
