package config

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// decoder lays YAML documents over a Config. It remembers where each key was written, so that
// validation can point there too.
type decoder struct {
	dir, file string
	places    map[string]place // by dotted key
	faults    []error
}

type place struct {
	file         string
	line, column int
}

func (d *decoder) report(at place, key, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if key != "" {
		message = key + ": " + message
	}
	d.faults = append(d.faults, fmt.Errorf("%s:%d:%d: %s", at.file, at.line, at.column, message))
}

func (d *decoder) failAt(n *yaml.Node, key, format string, args ...any) {
	d.report(place{d.file, n.Line, n.Column}, key, format, args...)
}

func (d *decoder) document(file string, root *yaml.Node, c *Config) {
	d.file = file
	d.value(root, reflect.ValueOf(c).Elem(), "")
}

// value decodes n into v. A key with no value changes nothing, and false removes an optional section.
func (d *decoder) value(n *yaml.Node, v reflect.Value, key string) {
	if key != "" {
		d.places[key] = place{d.file, n.Line, n.Column}
	}
	n = resolveAlias(n)
	if isNull(n) {
		return
	}
	text, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch kind := v.Kind(); {
	case isText:
		d.text(n, text, key)
	case kind == reflect.Pointer && strings.EqualFold(n.Value, "false") && v.Type() != reflect.TypeFor[*Regexp]():
		v.SetZero()
	case kind == reflect.Pointer:
		if v.IsNil() {
			v.Set(fresh(v.Type().Elem()).Addr())
		}
		d.value(n, v.Elem(), key)
	case kind == reflect.Struct:
		d.section(n, v, key)
	case kind == reflect.Map:
		d.mapping(n, v, key)
	case kind == reflect.Slice:
		d.list(n, v, key)
	default:
		d.primitive(n, v, key)
	}
}

// fresh returns a new value, with its defaults.
func fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t)
	if section, ok := reflect.TypeAssert[interface{ setDefaults() }](v); ok {
		section.setDefaults()
	}
	return v.Elem()
}

// literal is a pattern that can only be meant whole: 0 must not match 10.
var literal = regexp.MustCompile(`^(true|false|-?\d+)$`)

func (d *decoder) text(n *yaml.Node, into encoding.TextUnmarshaler, key string) {
	s, ok := d.scalar(n, key)
	if !ok {
		return
	}
	s = strings.TrimSpace(s)
	if _, isPattern := into.(*Regexp); isPattern && literal.MatchString(strings.ToLower(s)) {
		s = "^(?i)" + s + "$"
	}
	if err := into.UnmarshalText([]byte(s)); err != nil {
		d.failAt(n, key, "%v", err)
	}
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, key string) {
	fields := Keys(v.Type())
	for _, p := range d.pairs(n, key) {
		name := p.key.Value
		field, known := fields[name]
		if !known {
			if !strings.HasPrefix(name, "x-") { // x- keys hold anchors
				d.failAt(p.key, key, "unknown key %q: did you mean %q?", name, nearest(name, slices.Sorted(maps.Keys(fields))))
			}
			continue
		}
		child, target := strings.TrimPrefix(key+"."+name, "."), v.FieldByIndex(field.Index)
		d.value(p.value, target, child)
		if enum := field.Tag.Get("enum"); enum != "" && !isNull(p.value) {
			target.SetString(strings.ToLower(target.String()))
			if choices := strings.Split(enum, ","); !slices.Contains(choices, target.String()) {
				d.failAt(p.value, child, "%q is not one of %s", target.String(), strings.Join(choices, ", "))
			}
		}
	}
}

// Keys returns the fields of one of the schema's structs by their key in the file.
func Keys(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f
		}
	}
	return fields
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, key string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range d.pairs(n, key) {
		name, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		child := key + "." + p.key.Value
		d.value(p.key, name, child)
		d.value(p.value, value, child)
		if value.Kind() == reflect.Pointer && value.IsNil() {
			d.failAt(p.key, child, "needs a value")
		}
		v.SetMapIndex(name, value)
	}
}

// list replaces a list; one item may stand for a list of one. Routes alone merge, by name.
func (d *decoder) list(n *yaml.Node, v reflect.Value, key string) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	routes, merges := reflect.TypeAssert[[]*Route](v)
	if !merges {
		v.Set(reflect.MakeSlice(v.Type(), 0, len(items)))
	}
	for _, item := range items {
		i := -1
		if name := valueOf(item, "name"); name != nil {
			i = slices.IndexFunc(routes, func(r *Route) bool { return r.Name == name.Value })
		}
		if i < 0 {
			i = v.Len()
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		}
		d.value(item, v.Index(i), key+"."+strconv.Itoa(i))
		if isNull(item) || merges && v.Index(i).IsNil() {
			d.failAt(item, key, "an item of this list is empty")
		}
	}
}

func (d *decoder) primitive(n *yaml.Node, v reflect.Value, key string) {
	s, ok := d.scalar(n, key)
	switch {
	case !ok:
	case v.Type() == reflect.TypeFor[Path]():
		v.SetString(string(d.resolve(s)))
	case v.Kind() == reflect.String:
		v.SetString(s)
	case v.Kind() == reflect.Bool:
		if yaml.Unmarshal([]byte(s), v.Addr().Interface()) != nil {
			d.failAt(n, key, "%q is not true or false", s)
		}
	default:
		i, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(s), "_", ""), 10, 31)
		if err != nil {
			d.failAt(n, key, "%q is not a whole number from 0 up, in plain digits", s)
		}
		v.SetInt(int64(i))
	}
}

func (d *decoder) resolve(path string) Path {
	if path == "" || filepath.IsAbs(path) {
		return Path(path)
	}
	return Path(filepath.Join(d.dir, path))
}

func nearest(name string, known []string) string {
	return slices.MinFunc(known, func(a, b string) int {
		return cmp.Compare(levenshtein.ComputeDistance(name, a), levenshtein.ComputeDistance(name, b))
	})
}
