package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

type object = map[string]any

// Schema returns a JSON Schema of the file, for editors. It knows the keys and their shapes, and
// allows all that Parse does. Only Parse judges the values, and what is required.
func Schema() []byte {
	schema := sectionSchema(reflect.ValueOf(defaults()).Elem())
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "Postern configuration"
	properties(schema)["preset"].(object)["examples"] = Presets()
	schema["definitions"] = definitions()
	text, _ := json.MarshalIndent(schema, "", "  ") // it holds only maps, lists and strings
	return append(text, '\n')
}

// shared are the types that are described once, and referred to.
var shared = []reflect.Type{reflect.TypeFor[Route](), reflect.TypeFor[Test](), reflect.TypeFor[Template](), reflect.TypeFor[Selector]()}

func definitions() object {
	all := object{}
	for _, t := range shared {
		all[t.Name()] = shapeOf(fresh(t))
	}
	return all
}

func schemaOf(v reflect.Value) object {
	for _, t := range shared {
		if v.Type() == t {
			return anyOf(object{"$ref": "#/definitions/" + t.Name()}) // a bare $ref would hide a description beside it
		}
	}
	return shapeOf(v)
}

// shapeOf follows decoder.value. Any scalar may be a string, since it may be quoted or hold a ${VARIABLE}.
func shapeOf(v reflect.Value) object {
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch t := v.Type(); {
	case isText || t.Kind() == reflect.String || t == reflect.TypeFor[*Regexp]():
		return object{"type": []string{"string", "number", "boolean", "null"}}
	case t.Kind() == reflect.Pointer:
		return anyOf(schemaOf(fresh(t.Elem())), object{"const": false})
	case t.Kind() == reflect.Struct:
		return sectionSchema(v)
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": schemaOf(fresh(t.Elem()))}
	case t.Kind() == reflect.Slice:
		item := schemaOf(fresh(t.Elem()))
		return anyOf(object{"type": "array", "items": item}, item)
	case t.Kind() == reflect.Bool:
		return object{"type": []string{"boolean", "string", "null"}}
	}
	return object{"type": []string{"integer", "string", "null"}, "minimum": 0}
}

func sectionSchema(v reflect.Value) object {
	schema := object{"type": []string{"object", "null"}, "properties": object{}, "patternProperties": object{"^x-": true}, "additionalProperties": false}
	for name, field := range Keys(v.Type()) {
		value := v.FieldByIndex(field.Index)
		property := schemaOf(value)
		if enum := field.Tag.Get("enum"); enum != "" {
			property = anyOf(object{"enum": strings.Split(enum, ",")}, object{"type": "string", "pattern": `\$\{`}, object{"type": "null"})
		}
		if doc := field.Tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		if stringer, ok := reflect.TypeAssert[fmt.Stringer](value); ok && !value.IsZero() && value.Kind() != reflect.Slice {
			property["default"] = stringer.String()
		} else if !value.IsZero() && (value.Kind() == reflect.String || value.CanInt()) {
			property["default"] = value.Interface()
		}
		properties(schema)[name] = property
	}
	return schema
}

func properties(schema object) object { return schema["properties"].(object) }

func anyOf(choices ...object) object { return object{"anyOf": choices} }
