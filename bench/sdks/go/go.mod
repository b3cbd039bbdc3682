module service

go 1.24.0

require github.com/antithesishq/antithesis-sdk-go v0.9.0

tool github.com/antithesishq/antithesis-sdk-go/tools/antithesis-go-toolexec
