//go:build !linux

package controller

import "errors"

func reserve(string, int64) error { return errors.ErrUnsupported }
