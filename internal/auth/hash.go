package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"runtime"
	"strings"
	"unicode"

	"golang.org/x/crypto/argon2"

	"example.com/strand/internal/catalog"
)

// MaxPasswordBytes bounds a user's password.
const MaxPasswordBytes = 1024

// Of the Argon2id settings that OWASP holds equal, these take the least memory.
const (
	hashKiB    = 7 << 10
	hashPasses = 5
	saltBytes  = 16
	sumBytes   = 32
)

// scheme begins each hash, in the PHC string format. The salt and the sum follow.
var scheme = fmt.Sprintf("$argon2id$v=%d$m=%d,t=%d,p=1$", argon2.Version, hashKiB, hashPasses)

// decoy stands in for the hash of a user who does not exist. No password matches it.
var decoy = formatHash(make([]byte, saltBytes), make([]byte, sumBytes))

// hashing is shared by the whole process, as are the cores and the memory that it protects.
var hashing = make(slots, min(max(runtime.GOMAXPROCS(0)/2, 1), 4))

// HashPassword returns a new salted hash. It refuses an unfit password with catalog.ErrInvalid.
func HashPassword(ctx context.Context, password Secret) (catalog.PasswordHash, error) {
	switch {
	case password == "" || len(password) > MaxPasswordBytes:
		return "", fmt.Errorf("%w: a password has 1 to %d bytes, not %d", catalog.ErrInvalid, MaxPasswordBytes, len(password))
	case strings.ContainsFunc(string(password), unicode.IsControl):
		return "", fmt.Errorf("%w: a password cannot have a line break or another control character", catalog.ErrInvalid)
	}
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	return hashWith(ctx, salt, password)
}

// checkPassword returns errBadLogin unless the hash is the password's. A hash of
// another scheme takes as long, and matches nothing.
func checkPassword(ctx context.Context, hash catalog.PasswordHash, password Secret) error {
	encoded, _, _ := strings.Cut(strings.TrimPrefix(string(hash), scheme), "$")
	salt, _ := base64.RawStdEncoding.DecodeString(encoded) // a bad one cannot give the same hash
	again, err := hashWith(ctx, salt, password)
	if err == nil && subtle.ConstantTimeCompare([]byte(again), []byte(hash)) != 1 {
		return errBadLogin
	}
	return err
}

func hashWith(ctx context.Context, salt []byte, password Secret) (catalog.PasswordHash, error) {
	if err := hashing.take(ctx); err != nil {
		return "", err
	}
	defer hashing.free()
	return formatHash(salt, argon2.IDKey([]byte(password), salt, hashPasses, hashKiB, 1, sumBytes)), nil
}

func formatHash(salt, sum []byte) catalog.PasswordHash {
	return catalog.PasswordHash(scheme + base64.RawStdEncoding.EncodeToString(salt) + "$" + base64.RawStdEncoding.EncodeToString(sum))
}
