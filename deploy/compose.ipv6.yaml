# Lets Caddy see the addresses of visitors who come by IPv6. It needs Docker 27 or later.

networks:
  default:
    enable_ipv6: true
